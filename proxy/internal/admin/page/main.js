// Polls the sidecar and keeps the page up to date.

import { el, foreign, morph, plain, plural } from "./dom.js";
import { History } from "./history.js";
import * as views from "./views.js";

const interval = 1100; // just over the time for which the sidecar keeps an answer
const history = new History();

async function get(path) {
  const reply = await fetch(path, { signal: AbortSignal.timeout(10000) });
  if (!reply.ok) throw new Error((await reply.text()).trim());
  return reply.json();
}

const show = (selector, ...children) => morph(document.querySelector(selector), el("div", "", children));

function render(state) {
  const { group } = state;
  document.title = `${plain(group.group)} · keyfan`;
  show("#group", foreign(group.group));
  show("#summary", "Consumer group on topic ", foreign(group.topic), ` · ${plural(group.members.length, "member")}`);
  for (const [name, view] of Object.entries(views)) {
    const content = view(state);
    document.getElementById(name).hidden = !content;
    show(`#${name} > div`, content);
  }
}

function connection(failure) {
  document.body.classList.toggle("stale", Boolean(failure));
  document.getElementById("live").className = `badge ${failure ? "bad" : "good"}`;
  show("#live", failure ? "no answer" : "live");
  if (failure) show("#summary", "Trying again; what is shown may be old. ", foreign(failure.message));
}

async function poll() {
  try {
    const [group, keys] = await Promise.all([get("v1/status"), get("v1/keys").catch((e) => ({ error: e.message }))]);
    history.add(performance.now(), group);
    render({ group, keys, history });
    connection();
  } catch (failure) {
    connection(failure);
  }
  setTimeout(poll, interval);
}

poll();
