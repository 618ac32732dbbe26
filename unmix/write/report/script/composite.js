// Makes the page of a composite interactive.

import { showCourse } from "./course.js";
import { Viewer } from "./viewer.js";
import { fractionViews } from "./views.js";

new Viewer({ views: fractionViews(), onChoose: (pixel) => showCourse(pixel) });
