// The linked places on a Leaflet map. Close ones are grouped, and a label shows only where it has room.

import { $, $$, html, on } from "./dom.js";
import { drawLand } from "./land.js";
import { choose, state } from "./text.js";

const frame = $("#map");
const tiles = frame.dataset.tiles;
/** Closer than this, the outlines are so coarse that they would put a coastal town in the sea. */
const CLOSEST_OUTLINES = 7;
const STILL = { attributionControl: false, zoomAnimation: false, fadeAnimation: false };
const SIDES = ["east", "west", "north", "south"];
let markers = new Map();
let map, group, overview, here;

function icon(className, name, count = "") {
  const content = html("div", {}, html("b", {}, String(count)), html("span", { class: "label" }, name));
  return L.divIcon({ className, html: content, iconSize: [24, 24] });
}

const groupIcon = (cluster) => icon("cluster", "", cluster.getChildCount());

/** A group goes by the name of the chosen place if it holds that, and otherwise by its first. */
function nameGroups(chosen) {
  for (const each of [...[...markers.values()].reverse(), chosen].filter(Boolean)) {
    const parent = !each.getElement() && group.getVisibleParent(each);
    const label = parent?.getElement?.() && $("span", parent.getElement());
    if (label) label.textContent = `${each.options.title} +${parent.getChildCount() - 1}`;
  }
}

function create() {
  map = L.map(frame, { ...STILL, minZoom: 0, maxZoom: 18, zoomSnap: 0.25, scrollWheelZoom: false });
  map.on("focus", () => map.scrollWheelZoom.enable()).on("blur", () => map.scrollWheelZoom.disable());
  L.control.scale({ imperial: false }).addTo(map);
  group = L.markerClusterGroup({
    animate: false,
    maxClusterRadius: 34,
    showCoverageOnHover: false,
    removeOutsideVisibleBounds: false,
    iconCreateFunction: groupIcon,
  }).addTo(map);
  map.on("moveend", () => requestAnimationFrame(arrange));
  group.on("spiderfied unspiderfied", arrange);
  new ResizeObserver(() => frame.offsetWidth && map.invalidateSize()).observe(frame);
  if (tiles) return L.tileLayer(tiles).addTo(map);
  overview = L.map("overview", { ...STILL, zoomControl: false, keyboard: false }).setView([0, 0], 2);
  here = L.circleMarker([0, 0], { radius: 3, className: "here" });
  drawLand(map);
  drawLand(overview).then(() => here.addTo(overview));
}

/** The longitude at which to cut the world open: after the widest gap, so that Suva stays beside Apia. */
function westernmost(longitudes) {
  const sorted = longitudes.toSorted((a, b) => a - b);
  const gaps = sorted.map((lon, n) => lon - (n ? sorted[n - 1] : sorted.at(-1) - 360));
  return sorted[gaps.indexOf(Math.max(...gaps))];
}

function marker({ id, name, location: { lat, lon } }, west) {
  const pick = () =>
    choose(
      state.linked.mentions.find(({ link }) => link?.id === id),
      true,
    );
  const options = { icon: icon("marker", name), title: name };
  return L.marker([lat, lon < west ? lon + 360 : lon], options)
    .on("click", pick)
    .on("keyup", ({ originalEvent }) => originalEvent.key === "Enter" && pick());
}

function show({ mentions }) {
  const located = mentions.map(({ link }) => link).filter((link) => link?.location);
  const places = [...new Map(located.map((link) => [link.id, link])).values()];
  $("#places").hidden = !places.length;
  if (!places.length) return markers.clear();
  const fromOsm = places.some(({ members }) => members?.some((id) => /^(node|way|relation)\//.test(id)));
  const fromGeoNames = places.some(({ id }) => id.startsWith("geonames:"));
  const credits = [fromOsm && "© OpenStreetMap contributors", fromGeoNames && "GeoNames"];
  $("#credit").textContent = [...credits, !tiles && "Land: Natural Earth"].filter(Boolean).join(" · ");
  if (!map) create();
  const points = () => [...markers.values()].map((each) => each.getLatLng());
  const [before, west] = [String(points()), westernmost(places.map(({ location }) => location.lon))];
  markers = new Map(places.map((place) => [place.id, marker(place, west)]));
  const maxZoom = places.length > 1 ? 17 : tiles ? 12 : 5;
  // Linking again after a correction leaves the view as the user has set it, unless the places differ.
  if (String(points()) !== before)
    map.invalidateSize().fitBounds(points(), { padding: [50, 30], maxZoom, animate: false });
  group.clearLayers().addLayers([...markers.values()]);
}

const touch = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

/** Marks the chosen place or its group, and gives each label the first side on which it hides nothing. */
function arrange() {
  if ($("#places").hidden) return;
  const isClose = !tiles && map.getZoom() > CLOSEST_OUTLINES;
  frame.parentElement.classList.toggle("close", isClose);
  if (isClose) {
    overview.setView(map.getCenter(), 2, { animate: false });
    here.setLatLng(map.getCenter());
  }
  const own = markers.get(state.chosen?.link?.id);
  nameGroups(own);
  const chosen = own && (own.getElement() ?? group.getVisibleParent(own)?.getElement());
  const icons = $$(".marker, .cluster", frame).sort((a, b) => (b === chosen) - (a === chosen));
  const box = (element) => element.getBoundingClientRect();
  const others = [...$$(".leaflet-control", frame), ...(isClose ? [$("#overview")] : [])];
  const [edges, taken] = [box(frame), [...icons, ...others].map(box)];
  const isInside = ({ left, right, top, bottom }) =>
    left >= edges.left && right <= edges.right && top >= edges.top && bottom <= edges.bottom;
  for (const element of icons) {
    element.ariaPressed = element === chosen;
    const label = $("span", element);
    const fits = (obstacles) => (side) => {
      label.className = `label ${side}`;
      const wanted = box(label);
      return isInside(wanted) && !obstacles.some((other) => touch(other, wanted)) && taken.push(wanted);
    };
    if (SIDES.some(fits(taken))) continue;
    if (element !== chosen) label.className = "label crowded";
    else SIDES.some(fits([])); // The chosen place is named even where that covers another.
  }
}

on("linked", show);
on("chosen", (mention) => {
  const own = markers.get(mention?.link?.id);
  if (own) map.panInside(own.getLatLng(), { padding: [20, 20], animate: false });
  arrange();
});
