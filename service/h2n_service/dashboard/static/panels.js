// Each function turns a route's answer into one part of the page.

import { drawChart } from "./chart.js";
import { badge, bar, byId, html, table } from "./dom.js";
import * as format from "./format.js";

const FEWEST_PERIODS = 6;

function figure(id, title, value, detail, tone = "") {
  const parts = [html("h2", {}, title), html("strong", { class: tone }, value), html("p", { class: "muted" }, detail)];
  return html("div", { id, class: "card" }, ...parts);
}

function liftFigure(id, title, { enough_data, lift, low, high, control_count }, withoutControl) {
  if (!enough_data) return figure(id, title, "–", control_count === 0 ? withoutControl : "Too little data yet");
  // Colour is a verdict, so it waits until the interval excludes zero.
  const tone = low > 0 ? "good" : high < 0 ? "bad" : "";
  return figure(id, title, format.lift(lift), `95%: ${format.lift(low)} to ${format.lift(high)}`, tone);
}

export function showFigures(stats) {
  const { p50, p99 } = stats.latency;
  const rounds = stats.timeline.reduce((sum, period) => sum + period.rounds, 0);
  const training = `${format.compact(stats.learned)} learned, ${format.compact(stats.unlearned)} waiting`;
  byId("figures").replaceChildren(
    figure("mean", "Mean reward", format.reward(stats.mean_reward), `${format.count(stats.items)} items stored`),
    liftFigure("lift-random", "Lift over random", stats.lift_vs_random, "No random draws yet"),
    liftFigure("lift-holdout", "Lift over holdout", stats.lift_vs_holdout, "No holdout traffic"),
    figure("rounds", "Rounds", format.count(rounds), `${format.count(stats.rounds)} in all`),
    figure("latency", "Decision time, median", format.duration(p50), `99th percentile ${format.duration(p99)}`),
    figure("lag", "Training lag", format.duration(stats.training_lag_seconds), training),
  );
}

export function showNotices(stats) {
  const unused = stats.items === 0 && stats.rounds === 0;
  const notices = [
    unused && "This bandit has no items. Add some with PUT /items or h2n import items.",
    stats.retraining && "A new model is being trained from the log. The present one serves meanwhile.",
    ...stats.warnings,
  ];
  byId("notices").replaceChildren(...notices.filter(Boolean).map((text) => html("p", { class: "notice" }, text)));
}

export function showCharts({ timeline, bucket_seconds, window_seconds }) {
  // A young bandit fills the chart, not just its right edge.
  const firstActive = timeline.findIndex((period) => period.rounds + period.labels > 0);
  // The newest period is still filling and would look like a fall, so it is drawn only while there is little else.
  const end = timeline.length - (timeline.length - firstActive > 2 ? 1 : 0);
  const periods = firstActive < 0 ? [] : timeline.slice(Math.max(0, Math.min(firstActive, end - FEWEST_PERIODS)), end);
  const times = periods.map((period) => new Date(1000 * period.time));
  const draw = (id, lines, title, show, whenEmpty) => {
    const series = lines.map(([name, kind, read]) => ({ name, kind, values: periods.map(read) }));
    drawChart(byId(id), { times, series, span: window_seconds, title, show, whenEmpty });
  };

  const rewards = [
    ["Bandit", "bandit", (period) => period.mean_reward],
    ["Holdout", "holdout", (period) => period.holdout_reward],
    ["Random draws", "explored", (period) => period.random_reward],
  ];
  draw("reward", rewards, "Reward over time", format.reward, "No rewards in this period.");

  const traffic = [
    ["Rounds", "bandit", (period) => period.rounds / bucket_seconds],
    ["Labels", "labels", (period) => period.labels / bucket_seconds],
  ];
  byId("traffic-unit").textContent = `Per second, in steps of ${format.duration(bucket_seconds)}.`;
  draw("traffic", traffic, "Traffic over time", format.compact, "No rounds in this period.");
}

export function showRankings({ categories, top_items }) {
  const most = Math.max(1, ...categories.map((category) => category.chosen));
  const categoryRows = categories.map(({ name, chosen, explored, mean_reward }) => [
    name,
    bar({ bandit: (chosen - explored) / most, explored: explored / most }),
    format.count(chosen),
    format.count(explored),
    format.reward(mean_reward),
  ]);
  const itemRows = top_items.map(({ id, shown, total_reward, mean_reward }) => [
    id,
    format.count(shown),
    format.compact(total_reward),
    format.reward(mean_reward),
  ]);
  const categoryHeadings = ["Category", "", "Shown", "Explored", "Mean reward"];
  byId("categories").replaceChildren(table(categoryHeadings, categoryRows, "No item with a category has been shown."));
  const itemHeadings = ["Item", "Shown", "Total reward", "Mean reward"];
  byId("items").replaceChildren(table(itemHeadings, itemRows, "No item has been rewarded."));
}

/** `pin` is called with a version, or with null to unpin. */
export function showModels({ models }, servingVersion, pin) {
  const rows = models.map(({ version, created_at, learned, pinned, rebuilt }) => {
    const action = pinned ? "Unpin" : "Pin";
    const button = html("button", { "aria-label": `${action} version ${version}` }, action);
    button.addEventListener("click", () => pin(pinned ? null : version));
    const badges = [
      version === servingVersion && badge("bandit", "serving"),
      pinned && badge("explored", "pinned"),
      rebuilt && badge("holdout", "rebuilt"),
    ];
    const published = new Date(1000 * created_at);
    const time = format.clock(published, Date.now() - published > 864e5 ? Infinity : 0);
    return [html("span", {}, `${version}`, ...badges), time, format.count(learned), button];
  });
  const headings = ["Version", "Published", "Labels learned", ""];
  byId("models").replaceChildren(table(headings, rows, "No model has been trained yet."));
}

export function showRecommendation({ items, model_version, variant, selected_categories }) {
  const rows = items.map(({ id, expected_reward, probability, explored }) => [
    html("span", {}, id, explored && badge("explored", "explored")),
    format.reward(expected_reward),
    format.reward(probability),
  ]);
  const source = variant === "holdout" ? "This user is in the holdout." : `From version ${model_version}.`;
  const filtered = selected_categories.length > 0 && ` Categories: ${selected_categories.join(", ")}.`;
  byId("tried").replaceChildren(
    table(["Item", "Expected reward", "Probability"], rows, "No item is eligible."),
    html("p", { class: "muted" }, source, filtered),
  );
}
