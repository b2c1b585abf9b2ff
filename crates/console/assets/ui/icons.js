// Line icons, each one path on a grid of 24.

const PATHS = {
  account: "M5 21V4h10v17M15 10h4v11M3 21h18M9 8h2M9 12h2M9 16h2",
  add: "M12 5v14M5 12h14",
  alert: "M12 4 2.5 20h19zM12 10v4M12 17v.1",
  audit: "M6 3h9l4 4v14H6zM10 11h5M10 15h5",
  calls: "M3 12h4l3-8 4 16 3-8h4",
  chart: "M4 4v16h16M9 16v-4M13.5 16V7M18 16v-6",
  check: "m5 13 4 4L19 7",
  close: "M6 6l12 12M18 6 6 18",
  connector: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  down: "m6 9 6 6 6-6",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  external: "M8 16 17 7M9 7h8v8",
  gateway: "M5 21V11a7 7 0 0 1 14 0v10M3 21h18M10 21v-9M14 21v-9",
  key: "M4 16a4 4 0 1 0 8 0 4 4 0 0 0-8 0M11 13l9-9M16 8l3 3",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  menu: "M4 7h16M4 12h16M4 17h16",
  node: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.1M8 17h.1",
  overview: "M4 4h6v9H4zM14 4h6v5h-6zM14 13h6v7h-6zM4 17h6v3H4z",
  pause: "M9 5v14M15 5v14",
  plan: "m12 4 9 5-9 5-9-5zM3 14.5l9 5 9-5",
  play: "M7 4v16l13-8z",
  plugin: "m12 3 8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  search: "M4 11a7 7 0 1 0 14 0 7 7 0 0 0-14 0M16 16l4 4",
  session: "M3 5h18v14H3zM7 10l3 2.5L7 15M13 15h4",
  settings: "M4 7h9M17 7h3M4 17h3M11 17h9M17 4v6M7 14v6",
  theme: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  up: "m6 15 6-6 6 6",
};

/** @typedef {keyof typeof PATHS} Icon */

const SVG = "http://www.w3.org/2000/svg";

/** @param {Icon} name */
export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("class", "icon");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
