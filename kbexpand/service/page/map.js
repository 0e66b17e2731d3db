// The linked places in Web Mercator: on a grid of degrees, and on tiles if the service names a server.

import { $, svg } from "./dom.js";

const map = $("#map");
const TILE = 256;
const MARGIN = 50;
const STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 90];
let places = [];
let closer = 0;
let picked = null; // The point that zooming in goes towards.
let onChoice;

// The world is the unit square.
const toX = (lon) => lon / 360 + 0.5;
const toY = (lat) =>
  0.5 - Math.asinh(Math.tan((Math.max(-85, Math.min(85, lat)) * Math.PI) / 180)) / (2 * Math.PI);
const toLat = (y) => (Math.atan(Math.sinh((0.5 - y) * 2 * Math.PI)) * 180) / Math.PI;

export function showPlaces(mentions, choose) {
  const located = mentions.filter(({ link }) => link?.location).reverse();
  places = [...new Map(located.map((mention) => [mention.link.id, mention])).values()];
  [closer, picked, onChoice] = [0, null, choose];
  $("#places").hidden = !places.length;
  const fromOsm = places.some(({ link }) => link.members?.some((id) => /^(node|way|relation)\//.test(id)));
  const fromGeoNames = places.some(({ link }) => link.id.startsWith("geonames:"));
  $("#credit").textContent = [fromOsm && "© OpenStreetMap contributors", fromGeoNames && "GeoNames"]
    .filter(Boolean)
    .join(", ");
  draw();
}

function draw() {
  const { width, height } = map.getBoundingClientRect();
  if (!places.length || !width) return;
  const points = places.map(({ link: { location } }) => [toX(location.lon), toY(location.lat)]);
  const [[west, east], [north, south]] = [0, 1].map((axis) =>
    [Math.min, Math.max].map((end) => end(...points.map((point) => point[axis]))),
  );
  const fits = Math.log2(
    Math.min((width - 2 * MARGIN) / (east - west), (height - MARGIN) / (south - north)) / TILE,
  );
  const zoom = Math.max(0, Math.min(18, Math.floor(Math.min(fits, points.length > 1 ? 16 : 10)) + closer));
  const size = TILE * 2 ** zoom;
  const [x, y] = closer > 0 ? (picked ?? points[0]) : [(west + east) / 2, (north + south) / 2];
  const view = { width, height, zoom, size, left: x * size - width / 2, top: y * size - height / 2 };
  const markers = places.map((mention, index) => marker(mention, points[index], view));
  map.replaceChildren(...(map.dataset.tiles ? tiles(view) : grid(view)), ...markers);
}

function marker(mention, point, { width, size, left, top }) {
  const [x, y] = [point[0] * size - left, point[1] * size - top];
  const { name, location } = mention.link;
  const label = `${name}: ${location.lat}, ${location.lon}`;
  const pick = () => {
    picked = point;
    onChoice(mention);
  };
  const onkeydown = (event) => ["Enter", " "].includes(event.key) && (event.preventDefault(), pick());
  const side = x > width / 2 ? { x: -10, "text-anchor": "end" } : { x: 10 };
  return svg(
    "g",
    {
      class: "marker",
      transform: `translate(${x} ${y})`,
      tabindex: 0,
      role: "button",
      "aria-label": label,
      onclick: pick,
      onkeydown,
    },
    svg("title", {}, label),
    svg("circle", { r: 6 }),
    svg("text", { y: 4, ...side }, name),
  );
}

function* multiples(step, from, to) {
  for (let n = Math.ceil(from / step); n * step <= to; n++) yield Number((n * step).toFixed(3));
}

function* grid({ width, height, size, left, top }) {
  const step = STEPS.find((degrees) => (degrees * size) / 360 > 70) ?? 90;
  for (const lon of multiples(
    step,
    Math.max(-180, (left / size - 0.5) * 360),
    Math.min(180, ((left + width) / size - 0.5) * 360),
  )) {
    const x = toX(lon) * size - left;
    yield svg(
      "g",
      { class: "grid" },
      svg("path", { d: `M${x} 0V${height}` }),
      svg("text", { x: x + 3, y: height - 4 }, `${Math.abs(lon)}°${lon < 0 ? "W" : "E"}`),
    );
  }
  for (const lat of multiples(step, toLat((top + height) / size), toLat(top / size))) {
    const y = toY(lat) * size - top;
    yield svg(
      "g",
      { class: "grid" },
      svg("path", { d: `M0 ${y}H${width}` }),
      svg("text", { x: 3, y: y - 3 }, `${Math.abs(lat)}°${lat < 0 ? "S" : "N"}`),
    );
  }
}

function* tiles({ width, height, zoom, size, left, top }) {
  for (const x of multiples(TILE, Math.max(0, left - TILE + 1), Math.min(size - 1, left + width))) {
    for (const y of multiples(TILE, Math.max(0, top - TILE + 1), Math.min(size - 1, top + height))) {
      const href = map.dataset.tiles
        .replace("{z}", zoom)
        .replace("{x}", x / TILE)
        .replace("{y}", y / TILE);
      yield svg("image", {
        href,
        x: Math.round(x - left),
        y: Math.round(y - top),
        width: TILE,
        height: TILE,
      });
    }
  }
}

$("#zoom-in").onclick = () => (closer++, draw());
$("#zoom-out").onclick = () => (closer--, draw());
new ResizeObserver(draw).observe(map);
