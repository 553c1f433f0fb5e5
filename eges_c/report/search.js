// The search box. Users' text enters the page only as text nodes.
"use strict";
const SHOWN = 4;
const byId = (id) => document.getElementById(id);
// A name is [id, title]. A shelf is [name, events, following, similar], with names as their places.
const { names, shelves } = JSON.parse(byId("shelves").textContent);
const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const texts = names.map((name) => fold(name.join(" ")));

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function label(place) {
  const [id, title] = names[place];
  return title ? [element("bdi", title), " ", element("small", element("bdi", id))] : [element("bdi", id)];
}

function card([place, events, ...lists]) {
  const made = byId("card").content.cloneNode(true);
  made.querySelector("h3").append(...label(place));
  made.querySelector("p").append(`${events.toLocaleString("en")} event${events === 1 ? "" : "s"}`);
  made.querySelectorAll("ol").forEach((list, at) => {
    list.append(...lists[at].map((other) => element("li", ...label(other))));
  });
  return made;
}

function search() {
  const query = fold(byId("query").value.trim());
  const words = query.split(/\s+/);
  const isExact = ([place]) => names[place].some((name) => fold(name) === query);
  const found = query ? shelves.filter(([place]) => words.every((word) => texts[place].includes(word))) : [];
  found.sort((a, b) => isExact(b) - isExact(a));
  const more = found.length > SHOWN ? `, of which the first ${SHOWN} are shown` : "";
  byId("count").textContent = query && `${found.length.toLocaleString("en")} found${more}`;
  byId("found").replaceChildren(...found.slice(0, SHOWN).map(card));
}

byId("query").addEventListener("input", search);
byId("query").disabled = false;
search();
