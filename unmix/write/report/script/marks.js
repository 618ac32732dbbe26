// Draws outlines, dots and labels on the map's canvas. Each is edged in black or white, so that it shows on any colour.
// All points here are { x, y } in screen pixels.

export const MARK_BLACK = "#111111";
const MARK_WHITE = "#ffffff";

/** Draw a closed outline through some corners. */
export function drawOutline(context, corners) {
  const path = new Path2D();
  for (const { x, y } of corners) path.lineTo(x, y);
  path.closePath();

  context.strokeStyle = MARK_BLACK;
  context.lineWidth = 4;
  context.stroke(path);
  context.strokeStyle = MARK_WHITE;
  context.lineWidth = 2;
  context.stroke(path);
}

/** Choose a point for each mark from a list of its own: the first that is clear of the earlier marks, if any is. */
export function spreadApart(candidateLists, spacing) {
  const chosen = [];
  for (const candidates of candidateLists) {
    const isClear = ({ x, y }) => chosen.every((point) => Math.hypot(point.x - x, point.y - y) >= spacing);
    chosen.push(candidates.find(isClear) ?? candidates[0]);
  }
  return chosen;
}

/** Draw a dot of some colour. */
export function drawDot(context, { x, y }, colour) {
  context.fillStyle = colour;
  context.strokeStyle = MARK_WHITE;
  context.lineWidth = 1.5;
  context.beginPath();
  context.arc(x, y, 4.5, 0, 2 * Math.PI);
  context.fill();
  context.stroke();
}

/** Write a label beside a point. If the point is on the canvas or just off it, the label is moved wholly into view. */
export function drawLabel(context, { x, y }, text) {
  context.font = "bold 14px sans-serif";
  context.fillStyle = MARK_WHITE;
  context.strokeStyle = MARK_BLACK;
  context.lineWidth = 4;
  context.lineJoin = "round";

  const canvasWidth = context.canvas.clientWidth;
  const lastStart = canvasWidth - context.measureText(text).width - 4;
  const left = x < canvasWidth + 8 ? Math.min(x + 7, lastStart) : x;
  const baseline = y > -8 ? Math.max(y + 5, 15) : y;
  context.strokeText(text, left, baseline);
  context.fillText(text, left, baseline);
}
