import { call, key, KeyNeeded } from "./api.js";
import { byId, html } from "./dom.js";
import * as format from "./format.js";
import * as panels from "./panels.js";

const REFRESH_MS = 3000;
const address = new URLSearchParams(location.search);
let bandit = address.get("bandit") ?? "default";
let latestStats = null;
let latestRefresh = 0;
let timer = null;

function showProblem(message) {
  byId("problem").textContent = message;
  byId("problem").hidden = !message;
}

function askForKey(problem) {
  latestRefresh += 1;
  clearTimeout(timer);
  key.forget();
  showProblem("");
  document.querySelector("main").hidden = byId("controls").hidden = true;
  byId("sign-in").hidden = false;
  byId("key-problem").textContent = problem;
  byId("key").focus();
}

function showBandits(bandits) {
  const names = [...new Set([...bandits.map(({ name }) => name), bandit])];
  const listed = [...byId("bandit").options].map((option) => option.value);
  // Replacing the options would close the list under the user's pointer.
  if (names.join() !== listed.join()) {
    byId("bandit").replaceChildren(...names.map((name) => html("option", { value: name }, name)));
  }
  byId("bandit").value = bandit;
  byId("forget-key").hidden = !key.get();
  byId("sign-in").hidden = true;
  byId("controls").hidden = false;
}

function show(stats, models, byUser) {
  latestStats = stats;
  document.querySelector("main").hidden = false;
  panels.showNotices(stats);
  panels.showFigures(stats);
  panels.showCharts(stats);
  panels.showRankings(stats);
  // New versions arrive every second or so. The rows hold still while the user aims at one.
  const aiming = byId("models").matches(":hover, :focus-within") && byId("models").querySelector("table");
  if (byUser || !aiming) panels.showModels(models, stats.serving_version, pin);
  byId("updated").textContent = `Updated ${format.clock(new Date(), 0)}`;
  showProblem("");
}

async function refresh(byUser = true) {
  clearTimeout(timer);
  const mine = ++latestRefresh;
  const superseded = () => mine !== latestRefresh;
  try {
    const { bandits } = await call("GET", "bandits");
    if (superseded()) return;
    showBandits(bandits);
    const [stats, models] = await Promise.all([
      call("GET", "stats", { bandit, window_seconds: byId("period").value }),
      call("GET", "models", { bandit }),
    ]);
    if (superseded()) return;
    show(stats, models, byUser);
  } catch (error) {
    if (superseded()) return;
    if (error instanceof KeyNeeded) return askForKey(key.get() ? "That is not the admin key." : "");
    showProblem(`${error.message} Trying again.`);
  }
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS, false);
}

async function pin(version) {
  const question = version == null ? "Serve the newest version again" : `Serve version ${version}`;
  if (!confirm(`${question} on every replica of the bandit "${bandit}"?`)) return;
  try {
    if (version == null) await call("DELETE", "models/pin", { bandit });
    else await call("PUT", "models/pin", { bandit }, JSON.stringify({ version }));
  } catch (error) {
    if (!(error instanceof KeyNeeded)) alert(`Nothing was changed. ${error.message}`);
  }
  await refresh();
}

async function tryContext() {
  const context = byId("context").value.trim() || "null";
  try {
    JSON.parse(context);
    const rest = JSON.stringify({ preview: true, k: byId("count").valueAsNumber, user_id: byId("user").value || null });
    // The context goes as typed: a round trip through JavaScript's numbers would round long ids.
    panels.showRecommendation(await call("POST", "recommend", { bandit }, `{"context":${context},${rest.slice(1)}`));
  } catch (error) {
    if (error instanceof KeyNeeded) return askForKey("");
    const message = error instanceof SyntaxError ? `The context is not JSON. ${error.message}` : error.message;
    byId("tried").replaceChildren(html("p", { class: "bad" }, message));
  }
}

function changeView() {
  if (bandit !== byId("bandit").value) {
    // One bandit's pin buttons must not stay on show under another's name.
    document.querySelector("main").hidden = true;
    byId("tried").replaceChildren();
  }
  bandit = byId("bandit").value;
  history.replaceState(null, "", `?${new URLSearchParams({ bandit, period: byId("period").value })}`);
  refresh();
}

function onSubmit(id, action) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

onSubmit("try", tryContext);
onSubmit("sign-in", () => {
  key.set(byId("key").value.trim());
  byId("key").value = "";
  refresh();
});
byId("forget-key").addEventListener("click", () => askForKey(""));
byId("bandit").addEventListener("change", changeView);
byId("period").addEventListener("change", changeView);
addEventListener("resize", () => latestStats && panels.showCharts(latestStats));
document.addEventListener("visibilitychange", () => !document.hidden && byId("sign-in").hidden && refresh(false));

const periods = [...byId("period").options].map((option) => option.value);
if (periods.includes(address.get("period"))) byId("period").value = address.get("period");
refresh();
