// Steps through the dates of a series on the batch's page. Without scripts, all the dates are shown at once.

const dateSections = [...document.querySelectorAll(".date")];
const slider = document.getElementById("dates");

/** Show only the date that the slider points to. */
function showChosenDate() {
  for (const [index, section] of dateSections.entries()) {
    section.hidden = index !== slider.valueAsNumber;
  }
}

for (const button of document.querySelectorAll("[data-step]")) {
  button.addEventListener("click", () => {
    slider.stepUp(Number(button.dataset.step));
    showChosenDate();
  });
}
slider.addEventListener("input", showChosenDate);
// After Back, the browser restores the slider's position later than this script runs.
addEventListener("pageshow", showChosenDate);
slider.parentElement.hidden = false;
showChosenDate();
