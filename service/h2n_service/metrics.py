"""Every Prometheus metric. Labels hold routes, statuses and bandit names, never a user's or an item's id."""

from __future__ import annotations

from contextlib import suppress

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

disable_created_metrics()  # type: ignore[no-untyped-call]

SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
ARMS = (1, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)

# What `h2n serve` exports. The second group is read from SQL, so every replica reports the same figures and goes
# on reporting them when no trainer runs: aggregate those with max(), not sum().
SERVER = REGISTRY
REQUESTS = Counter("h2n_requests_total", "HTTP requests.", ["route", "method", "status"])
REQUEST_SECONDS = Histogram("h2n_request_seconds", "Time to answer a request.", ["route"], buckets=SECONDS)
PENDING_REQUESTS = Gauge("h2n_pending_requests", "Requests accepted and not yet answered.")
WORKERS = Gauge("h2n_workers", "Processes of this replica that answer requests.")
WORKERS.set(1)
SHED = Counter("h2n_shed_requests_total", "Requests refused with 429 because of overload.")
CONNECTIONS_DROPPED = Counter(
    "h2n_dropped_connections_total", "Connections ended for a slow or huge head, an unread answer, or room.", ["reason"]
)
STAGE_SECONDS = Histogram("h2n_stage_seconds", "Time in one stage, per batch.", ["stage"], buckets=SECONDS)
BATCH_SIZE = Histogram("h2n_batch_size", "Requests handled together.", ["queue"], buckets=SIZES)
ARMS_SCORED = Histogram("h2n_arms_scored", "Items scored for one decision.", ["bandit"], buckets=ARMS)
ROUNDS = Counter("h2n_rounds_total", "Rounds opened.", ["bandit", "variant"])
EXPERIMENT_ROUNDS = Counter("h2n_experiment_rounds_total", "Rounds opened in one.", ["bandit", "experiment", "variant"])
REWARDS = Counter("h2n_rewards_total", "Feedback, by the status it was answered with.", ["bandit", "status"])
EVENTS = Counter("h2n_events_total", "Events: recorded, duplicates, and credited.", ["bandit", "status"])
HISTORY_UNAVAILABLE = Counter("h2n_unavailable_histories_total", "Decisions made without the user's history.")
BACKLOG_ROUNDS = Gauge("h2n_backlog_rounds", "Rounds served that wait for the database to return.")
ROUNDS_DROPPED = Counter("h2n_dropped_rounds_total", "Rounds served and lost because the backlog was full.")
DATABASE_UP = Gauge("h2n_database_up", "1 while the database answers and takes writes.")
DATABASE_ERRORS = Counter("h2n_database_errors_total", "Calls that failed: disk_full, read_only or other.", ["cause"])
CACHE_UP = Gauge("h2n_cache_up", "1 while the cache answers and takes writes. The in-process cache always does.")
CACHE_LOOKUPS = Counter("h2n_cache_lookups_total", "Cache reads.", ["kind", "result"])
CACHE_ERRORS = Counter("h2n_cache_errors_total", "Calls to Redis that failed.")
CACHE_REFUSALS = Counter("h2n_cache_refused_writes_total", "Writes that Redis refused because it is full.")
MODEL_VERSION = Gauge("h2n_model_version", "The model version that this replica serves.", ["bandit"])
MODEL_AGE = Gauge("h2n_model_age_seconds", "Age of the model that this replica serves.", ["bandit"])
MODELS_REJECTED = Counter("h2n_rejected_models_total", "Stored models not served because damaged.", ["bandit"])
EVENTS_LAG = Gauge("h2n_events_lag_seconds", "How far the pulses and recent links are behind the stored events.")
CATALOG_ITEMS = Gauge("h2n_catalog_items", "Items eligible on this replica.", ["bandit"])

NEWEST_MODEL_VERSION = Gauge("h2n_newest_model_version", "The newest published model version.", ["bandit"])
MODEL_PINNED = Gauge("h2n_model_pinned", "1 while a version is pinned.", ["bandit"])
TRAINING_LAG = Gauge("h2n_training_lag_seconds", "How long the oldest work due to the trainer has waited.", ["bandit"])
LIVE_LAG = Gauge("h2n_live_lag_seconds", "The same without imported rows.", ["bandit"])
LABELS_LEARNED = Gauge("h2n_learned_labels", "Labels learned in the bandit's lifetime.", ["bandit"])
TRAINING_FAILURES = Gauge("h2n_training_failures", "Training steps that failed in a row, as by NaN.", ["bandit"])
REWARDS_COLLAPSED = Gauge("h2n_rewards_collapsed", "1 while far fewer rewards arrive than usual.", ["bandit"])
EVENTS_COLLAPSED = Gauge("h2n_events_collapsed", "1 while far fewer events arrive than usual.", ["bandit"])
TRAINER_UP = Gauge("h2n_trainer_up", "1 while some trainer holds the bandit's lease.", ["bandit"])
BUILD_FAILED = Gauge("h2n_neighbours_failed", "1 if the last build of the neighbours failed.", ["bandit"])
BUILD_SECONDS = Gauge("h2n_neighbours_build_seconds", "How long the last build took.", ["bandit"])
LEFT_OUT = Gauge("h2n_neighbours_left_out_events", "Events that the last build had no room for.", ["bandit"])
EVENTS_SINCE_BUILD = Gauge("h2n_neighbours_new_events", "Events stored since the last build began.", ["bandit"])

# Over a server's workers, these gauges add up or give their least value, and all others their greatest. So an alert
# on a gauge fires when it would for any one worker.
SUMMED_GAUGES = frozenset(
    {"h2n_workers", "h2n_pending_requests", "h2n_backlog_rounds"}
    | {f"process_{name}" for name in ("resident_memory_bytes", "virtual_memory_bytes", "open_fds", "max_fds")}
)
LEAST_GAUGES = frozenset(
    {"h2n_database_up", "h2n_cache_up", "h2n_model_version", "h2n_catalog_items", "process_start_time_seconds"}
)

# What the supervisor of several workers adds to theirs.
SUPERVISOR = CollectorRegistry()
WORKER_DEATHS = Counter("h2n_worker_deaths_total", "Workers that died or could not start.", registry=SUPERVISOR)

# What `h2n trainer` exports.
TRAINER = CollectorRegistry()
ProcessCollector(registry=TRAINER)
TRAINER.register(DATABASE_ERRORS)
LEASES = Gauge("h2n_trainer_leases", "Bandits that this trainer leads.", registry=TRAINER)
TRAINER_SECONDS = Histogram(
    "h2n_trainer_step_seconds", "Time for one step.", ["step"], buckets=(*SECONDS[3:], 60, 600), registry=TRAINER
)
TRAINER_LABELS = Counter("h2n_trainer_labels_total", "Labels learned and committed.", ["bandit"], registry=TRAINER)
TRAINER_VALUE = Counter(
    "h2n_trainer_value_total",
    "The value of purchases and of returns.",
    ["bandit", "type", "attributed"],
    registry=TRAINER,
)
TRAINER_ERRORS = Counter(
    "h2n_trainer_errors_total",
    "Steps given up: fenced, damaged, database, neighbours, catalogue or other.",
    ["reason"],
    registry=TRAINER,
)


def forget_bandit(name: str) -> None:
    """Drops a deleted bandit's gauges, which would otherwise keep their last values and hold alerts open."""
    served = (MODEL_VERSION, MODEL_AGE, CATALOG_ITEMS, NEWEST_MODEL_VERSION, MODEL_PINNED)
    trained = (TRAINING_LAG, LIVE_LAG, LABELS_LEARNED, TRAINING_FAILURES, TRAINER_UP)
    built = (BUILD_FAILED, BUILD_SECONDS, LEFT_OUT, EVENTS_SINCE_BUILD)
    for gauge in (*served, *trained, *built, REWARDS_COLLAPSED, EVENTS_COLLAPSED):
        with suppress(KeyError):
            gauge.remove(name)
