// Whether the bandit helps, what comes in, and how the catalogue fares.

import { call } from "./api.js";
import { Item, loadCards } from "./cards.js";
import { RewardChart, Timeline } from "./chart.js";
import * as format from "./format.js";
import { useLive } from "./loading.js";
import { PinnedNotice } from "./model.js";
import { Badge, Bar, Card, Empty, Figure, ForAdmins, LiftFigure, Loaded, Notice, Table } from "./parts.js";
import { NextStep } from "./steps.js";
import { html } from "./vendor/preact.js";

const [RANKED, TRENDING] = [10, 5];
const WAITING = "Outcomes wait for their window";
const STAGES = {
  learning: "The rest are being learned.",
  neighbours: "The rest wait for the item neighbours, which are being built.",
  retraining: "The rest wait for a retraining.",
};

async function load(bandit, period) {
  const query = { bandit, window_seconds: period };
  const [stats, more] = await Promise.all([call("GET", "stats", query), call("GET", "console/overview", query)]);
  const request = { strategy: "trending", k: TRENDING };
  const trending = more.eligible > 0 ? (await call("POST", "console/preview", { bandit }, { request })).items : [];
  const named = [...trending, ...stats.top_items.slice(0, RANKED), ...(more.new_items?.latest ?? [])];
  return {
    stats,
    trending,
    ...more,
    card: await loadCards(
      bandit,
      named.map(({ id }) => id),
    ),
  };
}

/** Null if no label waits for its window. */
function describeAwaited({ rounds, rewards, has_more, first, last }) {
  if (rounds === 0) return null;
  const [from, to] = [first, last].map(format.recent);
  const until = from === to ? `at ${to}` : `between ${from} and ${to}`;
  const held = `${has_more ? "At least " : ""}${format.counted(rewards, "reward is", "rewards are")} waiting`;
  return `${held} in ${format.counted(rounds, "round")}. They count when their reward windows end, ${until}.`;
}

function Notices({ bandit, stats, onChange }) {
  const progress = stats.import_progress;
  const learned = ({ learned, rows }) => `${format.count(learned)} of ${format.counted(rows, "row")} learned`;
  // The pin has a notice of its own, with its button.
  const warnings = stats.warnings.filter((text) => !text.startsWith(`Version ${stats.pinned_version} is pinned`));
  return html`<div id="notices" class="whole stack">
    <${PinnedNotice} bandit=${bandit} version=${stats.pinned_version} onChange=${onChange} />
    ${warnings.map((text) => html`<${Notice} key=${text}>${text}<//>`)}
    ${
      progress &&
      html`<${Notice} tone="busy">
      <span>Importing: ${learned(progress)}. ${STAGES[progress.stage]}</span>
      <progress aria-label="Import" max=${progress.rows} value=${progress.learned} />
    <//>`
    }
    ${
      stats.retraining &&
      !progress &&
      html`<${Notice} tone="busy">
      <span>A new model is being built from the events and the log. The present one serves meanwhile.</span>
      <progress aria-label="Building" />
    <//>`
    }
  </div>`;
}

function Money({ stats: { revenue }, settings }) {
  const { total, attributed, per_user, lift_vs_holdout } = revenue;
  const [own, held] = [per_user.bandit, per_user.holdout].map(format.money);
  const withoutControl = settings?.holdout ? "No held-out user has come yet" : "Set a holdout to measure it";
  return html`<${Card} id="money" size="wide" title="Did it earn money?">
    <div class="figures">
      <${LiftFigure} id="lift-revenue" title="Lift in revenue per user" lift=${lift_vs_holdout}
        withoutControl=${withoutControl}>
        Against the holdout, a share of users who are served without H2N, since it began.
        ${per_user.holdout != null && ` A user spent ${own} with H2N, and ${held} without.`}
      <//>
      <${Figure} id="revenue" title="Revenue" value=${format.money(total)}>
        All purchases in this period, less returns.${total === 0 && " A purchase counts if its event has a value."}
      <//>
      <${Figure} id="attributed" title="After a recommendation" value=${format.money(attributed)}>
        Purchases of a shown item, less their own returns. Some would have bought it anyway, so trust the lift.
      <//>
    </div>
  <//>`;
}

function Trending({ trending, stats, card }) {
  const listed = stats.events + stats.rewards > 0 ? trending : [];
  return html`<${Card} id="trending" title="Trending now" note="Taken by the most users of late.">
    ${listed.length === 0 && html`<${Empty}>Nothing has been taken yet.<//>`}
    <ol class="list">${listed.map(({ id }) => html`<li key=${id}><${Item} card=${card(id)} /></li>`)}</ol>
  <//>`;
}

/** `isAwaiting` says that outcomes wait for their reward windows. */
export const Earnings = ({ stats, isAwaiting, children }) => html`
  <${Figure} id="mean" title="Mean reward" value=${format.reward(stats.mean_reward)}>
    ${
      isAwaiting && stats.mean_reward === 1
        ? "Only successes so far. Misses count when their reward windows end"
        : "What a shown item earned. With clicks as 1, the click rate"
    }
  <//>
  <${LiftFigure} id="lift-random" title="Lift over random" lift=${stats.lift_vs_random}
    withoutControl=${isAwaiting ? WAITING : "No random draw has an outcome"}>Against the few slots filled by chance<//>
  <${LiftFigure} id="lift-holdout" title="Lift over holdout" lift=${stats.lift_vs_holdout}
    withoutControl=${isAwaiting ? WAITING : "No held-out round has an outcome"}>Against users served without H2N<//>
  <${Figure} id="rounds" title="Rounds"
    value=${format.count(stats.timeline.reduce((sum, { rounds }) => sum + rounds, 0))}>
    Lists served. ${format.count(stats.rounds)} in all
  <//>
  ${children}`;

function Figures({ stats, awaited }) {
  const { p50, p99 } = stats.latency;
  const waiting = `${format.compact(stats.unlearned + awaited.rewards)}${awaited.has_more ? "+" : ""}`;
  return html`<section id="figures" class="figures whole" aria-label="Summary"><${Earnings} stats=${stats}
    isAwaiting=${awaited.rounds > 0}>
    <${Figure} id="latency" title="Decision time, median"
      value=${format.duration(p50)}>99th percentile ${format.duration(p99)}<//>
    <${Figure} id="lag" title="Training lag" value=${format.duration(stats.training_lag_seconds)}>
      How far learning is behind.${" "}
      ${format.compact(stats.learned)} learned, ${waiting} waiting
    <//>
  <//></section>`;
}

function Traffic({ stats }) {
  const lines = [
    ["Rounds", "bandit", (period) => period.rounds / stats.bucket_seconds],
    ["Outcomes", "good", (period) => period.labels / stats.bucket_seconds],
  ];
  return html`<${Card} id="traffic" title="Traffic"
    note="Per second, in steps of ${format.duration(stats.bucket_seconds)}.">
    <${Timeline} stats=${stats} lines=${lines} title="Traffic over time" show=${format.compact}
      whenEmpty="No rounds in this period." />
  <//>`;
}

function Events({ stats, event_types, uncounted_events }) {
  const types = Object.entries(event_types).sort((a, b) => b[1] - a[1]);
  const rows = types.map(([type, count]) => [
    type,
    type,
    html`<${Bar} shares=${{ bandit: count / types[0][1] }} />`,
    format.count(count),
  ]);
  const arrived = `${format.counted(uncounted_events, "event has", "events have")} just arrived, and will be counted here.`;
  return html`<${Card} id="events" title="Events" note="Received in this period, imported ones included.">
    <${Table} headings=${["Type", "", "#Events"]} rows=${rows}
      whenEmpty=${uncounted_events > 0 ? arrived : "None arrived in this period."} />
    <p class="muted">${format.count(stats.events)} in all, with the imported rows that have a user.</p>
  <//>`;
}

function Coverage({ stats, coverage: { shown, with_half_of_slots }, eligible }) {
  const share = Math.min(1, shown / stats.items);
  return html`<${Card} id="coverage" title="Catalogue shown" note="Since the bandit began.">
    ${
      stats.items === 0
        ? html`<${Empty}>No items are stored.<//>`
        : html`
      <strong class="big">${format.share(share)}</strong>
      <${Bar} shares=${{ bandit: share, rest: 1 - share }} />
      <p>${format.count(shown)} of ${format.counted(stats.items, "item has", "items have")} been shown.</p>
      ${shown > 0 && html`<p>Half of all slots went to ${format.counted(with_half_of_slots, "item")}.</p>`}
      <p>${format.count(Math.max(0, stats.items - eligible))} out of service or expired.</p>`
    }
  <//>`;
}

function describeArrivals({ arrived, on_trial, never_shown, shown, mean_reward, has_more }) {
  const [all, onTrial, unseen] = [arrived, on_trial, never_shown].map(format.count);
  const earned = `Shown in ${format.counted(shown, "slot")}, with a mean reward of ${format.reward(mean_reward)}.`;
  const counted = has_more ? `Of the latest ${all}:` : `${all} arrived,`;
  return `${counted} ${onTrial} on trial, ${unseen} not yet shown. ${mean_reward == null ? "" : earned}`;
}

function NewItems({ new_items: found, card }) {
  const rows = (found?.latest ?? []).map(({ id, is_on_trial, shown, mean_reward }) => {
    const badge = is_on_trial && html`<${Badge} kind="good">on trial<//>`;
    return [id, html`<${Item} card=${card(id)} badges=${badge} />`, format.count(shown), format.reward(mean_reward)];
  });
  const whenEmpty = found ? "No item has arrived since learning began." : "The catalogue is loading.";
  return html`<${Card} id="new-items" title="New items" note="Those that arrived after learning began.">
    ${
      found?.arrived > 0 &&
      html`<p>
      ${describeArrivals(found)}
    </p>`
    }
    <${Table} headings=${["Latest", "#Shown", "#Mean reward"]} rows=${rows} whenEmpty=${whenEmpty} />
  <//>`;
}

function Rankings({ stats: { categories, top_items }, card }) {
  const most = Math.max(1, ...categories.map(({ chosen }) => chosen));
  const categoryRows = categories.slice(0, RANKED).map(({ name, chosen, explored, mean_reward }) => {
    const bar = html`<${Bar} shares=${{ bandit: (chosen - explored) / most, explored: explored / most }} />`;
    return [name, name, bar, format.count(chosen), format.reward(mean_reward)];
  });
  const itemRows = top_items
    .slice(0, RANKED)
    .map(({ id, shown, total_reward, mean_reward }) => [
      id,
      html`<${Item} card=${card(id)} />`,
      format.count(shown),
      format.compact(total_reward),
      format.reward(mean_reward),
    ]);
  const keys = html`Shown since the bandit began: <span class="key bandit">by the model</span><span
    class="key explored">at random</span>`;
  return html`
    <${Card} id="top-items" size="half" title="Top items" note="The most rewarded, since the bandit began.">
      <${Table} headings=${["Item", "#Shown", "#Total reward", "#Mean reward"]} rows=${itemRows}
        whenEmpty="No item has been rewarded." />
    <//>
    <${Card} id="categories" size="half" title="Categories" note=${keys}>
      <${Table} headings=${["Category", "", "#Shown", "#Mean reward"]} rows=${categoryRows}
        whenEmpty="No item with a category has been shown." />
    <//>`;
}

export function Overview({ bandit, period, settings }) {
  const loaded = useLive(() => load(bandit, period), [period]);
  return html`<${Loaded} from=${loaded}>${(data) => {
    const { stats } = data;
    const awaited = describeAwaited(data.awaited);
    const isUnused = stats.items + stats.rounds + stats.events + stats.imported === 0;
    return html`<div class="grid" aria-busy=${loaded.isBehind}>
      <${Notices} bandit=${bandit} stats=${stats} onChange=${loaded.reload} />
      <${ForAdmins}><${NextStep} stats=${stats} /><//>
      ${
        !isUnused &&
        html`
        <${Money} stats=${stats} settings=${settings} /><${Trending} ...${data} />
        <${Figures} ...${data} />
        <${Card} id="reward" size="wide" title="Reward" note="Mean reward, by when the item was shown.">
          <${RewardChart} stats=${stats} whenEmpty=${awaited ?? undefined} />
          ${awaited && stats.mean_reward != null && html`<p class="muted">${awaited}</p>`}
        <//>
        <${Traffic} ...${data} /><${Events} ...${data} /><${Coverage} ...${data} /><${NewItems} ...${data} />
        <${Rankings} ...${data} />`
      }
    </div>`;
  }}<//>`;
}
