// The server renders every page. This adds dialogs, copying, refreshing and the live tail.
"use strict";

const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// This script blocks rendering, so that a page never shows in the wrong theme.
if (localStorage.theme) root.dataset.theme = localStorage.theme;

// Listening on the document also covers what is added to it later.
function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  }, true);
}

on("click", "[data-theme-switch]", () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
});

on("click", "[data-open]", (button) => document.getElementById(button.dataset.open).showModal());
on("click", "[data-close]", (button) => button.closest("dialog").close());

on("click", "tr:has(.row-link)", (row, event) => {
  if (event.target.closest("a, button, .tick") || String(getSelection())) return;
  const link = row.querySelector(".row-link");
  if (event.metaKey || event.ctrlKey) open(link.href);
  else link.click();
});

on("click", "[data-copy]", async (button) => {
  const code = button.closest(".copyable").querySelector("code");
  // Without HTTPS there is no clipboard, so the text is left selected for the keyboard.
  if (!navigator.clipboard) return getSelection().selectAllChildren(code);
  await navigator.clipboard.writeText(code.textContent);
  const show = (copied) => {
    button.classList.toggle("copied", copied);
    button.querySelector("use").setAttribute("href", copied ? "#i-check" : "#i-copy");
    document.getElementById("announcer").textContent = copied ? "Copied" : "";
  };
  show(true);
  setTimeout(show, 1500, false);
});

document.addEventListener("click", (event) => {
  for (const menu of all(".menu[open]")) menu.open = menu.contains(event.target);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    for (const menu of all(".menu[open]")) {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  } else if (event.key === "/" && !event.target.closest("input, textarea, select")) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  }
});

// Filters leave empty inputs out of the URL.
on("formdata", ".filters", (_, { formData }) => {
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});
on("change", ".filters select", (select) => {
  if (!keyed) select.form.requestSubmit(); // Arrow keys pass through values on the way to the one that is meant.
});
let keyed = false;
on("keydown", "select", () => (keyed = true));
on("pointerdown", "select", () => (keyed = false));

function countSelected(form) {
  const count = all("[name=id]:checked", form).length;
  const button = form.querySelector("[data-selected]");
  button.disabled = count === 0;
  button.textContent = count ? `Replay ${count} selected` : "Replay selected";
}
on("change", ".tick input", (box) => {
  if (box.matches("[data-select-all]")) for (const row of all("[name=id]", box.form)) row.checked = box.checked;
  countSelected(box.form);
});

// Completes the last of an input's comma-separated names.
async function suggest(input) {
  const typed = input.value;
  const prefix = typed.split(",").pop().trimStart();
  const response = await fetch(`${document.body.dataset.base}/suggest?${new URLSearchParams({ kind: input.dataset.suggest, q: prefix })}`);
  if (!response.ok || response.redirected) return;
  const names = await response.json();
  if (input.value !== typed) return;
  if (!input.list) {
    const list = Object.assign(document.createElement("datalist"), { id: `names-${input.name}` });
    document.body.append(list);
    input.setAttribute("list", list.id);
  }
  input.list.replaceChildren(...names.map((name) => new Option("", typed.slice(0, typed.length - prefix.length) + name)));
}
on("input", "[data-suggest]", suggest);
on("focus", "[data-suggest]", suggest);

// Returns one of our pages or fragments, or null if it cannot be had now.
async function load(url) {
  try {
    const response = await fetch(url);
    return response.ok && !response.redirected ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
  } catch {
    return null;
  }
}

on("toggle", "details[data-load][open]", async (details) => {
  const target = details.querySelector(".exchange");
  if (target.childElementCount) return;
  target.textContent = "Loading…";
  const fragment = await load(details.dataset.load);
  target.replaceChildren(...(fragment?.body.childNodes ?? ["This attempt cannot be read now. Reload the page to try again."]));
});

function showPoint(plot, column) {
  plot.querySelector(".current")?.classList.remove("current");
  const tip = plot.querySelector(".tip");
  tip.textContent = column?.dataset.tip ?? "";
  if (!column) return;
  column.classList.add("current");
  const share = (column.x.baseVal.value + 0.5) / column.ownerSVGElement.viewBox.baseVal.width;
  tip.style.left = `${share * 100}%`;
  tip.style.translate = share > 0.5 ? "calc(-100% - 12px)" : "12px";
}
on("pointerover", "[data-tip]", (column) => showPoint(column.closest(".plot"), column));
on("pointerout", "[data-tip]", (column) => showPoint(column.closest(".plot"), null));
on("blur", ".plot", (plot) => showPoint(plot, null));
on("keydown", ".plot", (plot, event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step) return;
  const columns = all("[data-tip]", plot);
  const current = columns.findIndex((column) => column.matches(".current"));
  showPoint(plot, columns.at(current < 0 ? -1 : (current + step) % columns.length));
});

// Whatever the visitor has opened, chosen, focused or selected would be lost by replacing it.
function inUse(region) {
  const selection = getSelection();
  return region.querySelector(":focus-visible, dialog[open], details[data-load][open], .current, .tab input:checked:not([checked])") ||
    (!selection.isCollapsed && selection.containsNode(region, true));
}

// A region is fetched again for as long as its page marks it, ever less often.
function follow(round = 0) {
  const region = document.querySelector("[data-refresh]");
  if (!region) return;
  setTimeout(async () => {
    const page = !document.hidden && !inUse(region) && (await load(location.href));
    if (page && !inUse(region)) {
      if (!page.getElementById(region.id)) return location.reload();
      for (const id of [region.id, region.dataset.also]) document.getElementById(id)?.replaceWith(page.getElementById(id));
    }
    follow(round + 1);
  }, 1000 * Math.max(region.dataset.refresh, Math.min(round / 30, 10)));
}

function tail(rows) {
  const mostRows = 100;
  const state = document.getElementById("tail-state");
  const say = (text, tone) => Object.assign(state, { textContent: text, className: `badge ${tone}` });
  const showGap = () => (document.getElementById("tail-gap").hidden = false);
  const source = new EventSource(rows.dataset.tail);
  source.onopen = () => say("Live", "good");
  source.onerror = () => {
    showGap();
    if (source.readyState === EventSource.CLOSED) say("Disconnected: reload", "bad");
    else say("Reconnecting", "warn");
  };
  source.addEventListener("gap", showGap);
  source.addEventListener("row", (event) => {
    document.getElementById("tail-waiting")?.remove();
    rows.insertAdjacentHTML("afterbegin", JSON.parse(event.data));
    rows.children[mostRows]?.remove();
  });
}

document.addEventListener("DOMContentLoaded", () => {
  const url = new URL(location);
  if (url.searchParams.has("done")) {
    url.searchParams.delete("done");
    history.replaceState(null, "", url);
  }
  document.querySelector("dialog[data-show]")?.showModal();
  document.querySelector("[aria-invalid]")?.focus();
  all("[data-selected]").forEach((button) => countSelected(button.form));
  all("[data-tail]").forEach(tail);
  follow();
});
