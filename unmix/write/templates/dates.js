const frames = [...document.querySelectorAll(".date")];
const slider = document.getElementById("dates");

function show() {
  frames.forEach((frame, index) => {
    frame.hidden = index !== slider.valueAsNumber;
  });
}

for (const button of document.querySelectorAll("[data-step]")) {
  button.addEventListener("click", () => {
    slider.stepUp(Number(button.dataset.step));
    show();
  });
}
slider.addEventListener("input", show);
addEventListener("pageshow", show);
slider.parentElement.hidden = false;
show();
