# Each alert stays quiet in one situation and fires in another. One sample a minute.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one replica is left, then none
    interval: 1m
    input_series:
      - {series: 'up{job="h2n-api", instance="a"}', values: 1x10 0x20}
      - {series: 'up{job="h2n-api", instance="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: H2NApiDown, eval_time: 10m}
      - alertname: H2NApiDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No API replica answers."}

  - name: a few errors, then many
    interval: 1m
    input_series:
      - {series: 'h2n_requests_total{status="200"}', values: 0+1000x30}
      - {series: 'h2n_requests_total{status="503"}', values: 0+1x10 100+100x20}
    alert_rule_test:
      - {alertname: H2NServerErrors, eval_time: 10m}
      - alertname: H2NServerErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "More than 1% of requests fail."}

  - name: quick answers, then slow ones
    interval: 1m
    input_series:
      - {series: 'h2n_request_seconds_bucket{route="/recommend", le="0.1"}', values: 0+100x15 1500x20}
      - {series: 'h2n_request_seconds_bucket{route="/recommend", le="1"}', values: 0+100x35}
      - {series: 'h2n_request_seconds_bucket{route="/recommend", le="+Inf"}', values: 0+100x35}
    alert_rule_test:
      - {alertname: H2NSlowRecommendations, eval_time: 15m}
      - alertname: H2NSlowRecommendations
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "One recommendation in a hundred takes over 250 ms."}

  - name: one burst, then lasting overload
    interval: 1m
    input_series:
      - {series: 'h2n_shed_requests_total', values: 0 0 50x10 100+50x20}
    alert_rule_test:
      - {alertname: H2NSheddingLoad, eval_time: 7m}
      - alertname: H2NSheddingLoad
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Requests are refused because of overload."}

  - name: a worker dies twice, then one after another
    interval: 1m
    input_series:
      - {series: 'h2n_worker_deaths_total{instance="a"}', values: 0x5 1 2x20 3+1x10}
    alert_rule_test:
      - {alertname: H2NWorkersDying, eval_time: 16m}
      - alertname: H2NWorkersDying
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The workers of a keep dying."}

  - name: a rare bad event beside calls that can be retried, then a tracker that sends an unknown type
    interval: 1m
    input_series:
      - {series: 'h2n_requests_total{route="/events", method="POST", status="200"}', values: 0+1000x40}
      - {series: 'h2n_requests_total{route="/events", method="POST", status="429"}', values: 0+100x40}
      - {series: 'h2n_requests_total{route="/events", method="POST", status="422"}', values: 0+1x20 100+100x20}
    alert_rule_test:
      - {alertname: H2NEventsRefused, eval_time: 20m}
      - alertname: H2NEventsRefused
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "More than 1% of the calls that send events are refused as invalid."}

  - name: one history is missed, then many
    interval: 1m
    input_series:
      - {series: 'h2n_unavailable_histories_total', values: 0 0 1x15 2+50x20}
    alert_rule_test:
      - {alertname: H2NHistoryUnavailable, eval_time: 13m}
      - alertname: H2NHistoryUnavailable
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Users get a stranger's answer, because their history cannot be read in time."}

  - name: a blip, then an outage on one replica
    interval: 1m
    input_series:
      - {series: 'h2n_database_up{instance="a"}', values: 1 0 1x8 0x10}
      - {series: 'h2n_database_up{instance="b"}', values: 1x20}
    alert_rule_test:
      - {alertname: H2NDatabaseDown, eval_time: 1m}
      - alertname: H2NDatabaseDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "A replica cannot reach the database, so it refuses feedback."}

  - name: another error, then a full disk, which is not reported as an outage too
    interval: 1m
    input_series:
      - {series: 'h2n_database_errors_total{cause="other"}', values: 0+5x20}
      - {series: 'h2n_database_errors_total{cause="disk_full"}', values: 0x9 50+50x10}
      - {series: 'h2n_database_up', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: H2NDiskFull, eval_time: 9m}
      - {alertname: H2NDatabaseDown, eval_time: 15m}
      - alertname: H2NDiskFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The database's disk is full, so writes are refused."}

  - name: a failover, then an address that stays read-only
    interval: 1m
    input_series:
      - {series: 'h2n_database_errors_total{cause="read_only"}', values: 0 0 20x8 600+600x10}
    alert_rule_test:
      - {alertname: H2NDatabaseReadOnly, eval_time: 3m}
      - {alertname: H2NDatabaseReadOnly, eval_time: 5m}
      - alertname: H2NDatabaseReadOnly
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The database that H2N reaches is read-only."}

  - name: an old loss, then a new one
    interval: 1m
    input_series:
      - {series: 'h2n_dropped_rounds_total', values: 5x15 6x10}
    alert_rule_test:
      - {alertname: H2NRoundsDropped, eval_time: 15m}
      - alertname: H2NRoundsDropped
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Rounds were served and lost, because the backlog was full."}

  - name: a restart, then an outage
    interval: 1m
    input_series:
      - {series: 'h2n_cache_up', values: 1 0 0 1x7 0x10}
    alert_rule_test:
      - {alertname: H2NCacheDown, eval_time: 2m}
      - alertname: H2NCacheDown
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A replica cannot reach Redis, so it reads from the database."}

  - name: Redis is full for a moment, then for good, which is not reported as an outage too
    interval: 1m
    input_series:
      - {series: 'h2n_cache_refused_writes_total', values: 0 0 9x8 100+100x10}
      - {series: 'h2n_cache_up', values: 1x10 0x10}
    alert_rule_test:
      - {alertname: H2NCacheFull, eval_time: 7m}
      - {alertname: H2NCacheDown, eval_time: 19m}
      - alertname: H2NCacheFull
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Redis is full and refuses writes, so more reads go to the database."}

  - name: a takeover, then no trainer
    interval: 1m
    input_series:
      - {series: 'h2n_trainer_up{bandit="shop"}', values: 1 0 1x8 0x10}
    alert_rule_test:
      - {alertname: H2NNoTrainer, eval_time: 1m}
      - alertname: H2NNoTrainer
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, bandit: shop}
            exp_annotations: {summary: "No trainer leads shop."}

  - name: keeping up, then falling behind
    interval: 1m
    input_series:
      - {series: 'h2n_live_lag_seconds{bandit="shop"}', values: 1x10 60+60x15}
    alert_rule_test:
      - {alertname: H2NTrainingLag, eval_time: 10m}
      - alertname: H2NTrainingLag
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, bandit: shop}
            exp_annotations: {summary: "Rewards of shop wait over two minutes to be learned."}

  - name: one failed step, then a run of them
    interval: 1m
    input_series:
      - {series: 'h2n_training_failures{bandit="shop"}', values: 0 1 0x8 1+1x10}
    alert_rule_test:
      - {alertname: H2NTrainingFails, eval_time: 1m}
      - alertname: H2NTrainingFails
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, bandit: shop}
            exp_annotations: {summary: "Training shop keeps failing. The last good model serves."}

  - name: a replica that falls behind the events for a moment, then for good
    interval: 1m
    input_series:
      - {series: 'h2n_events_lag_seconds{instance="a"}', values: 0 30 0x5 60+60x10}
    alert_rule_test:
      - {alertname: H2NEventsBehind, eval_time: 4m}
      - alertname: H2NEventsBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a is over ten seconds behind the stored events."}

  - name: a build that succeeds at the next try, then one that never does
    interval: 1m
    input_series:
      - {series: 'h2n_neighbours_failed{bandit="shop"}', values: 1x10 0x9 1x20}
    alert_rule_test:
      - {alertname: H2NNeighboursFail, eval_time: 10m}
      - alertname: H2NNeighboursFail
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, bandit: shop}
            exp_annotations: {summary: "The neighbours of shop cannot be built. The last good ones serve."}

  - name: the first rejection, forgotten in time
    interval: 1m
    input_series:
      - {series: 'h2n_rejected_models_total{bandit="shop"}', values: _x5 1x30}
    alert_rule_test:
      - {alertname: H2NModelRejected, eval_time: 30m}
      - alertname: H2NModelRejected
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, bandit: shop}
            exp_annotations: {summary: "A stored model of shop is damaged and was not served."}

  - name: behind while pinned, then behind without a pin
    interval: 1m
    input_series:
      - {series: 'h2n_model_age_seconds{bandit="shop", instance="a"}', values: 600+60x30}
      - {series: 'h2n_model_version{bandit="shop", instance="a"}', values: 7x30}
      - {series: 'h2n_newest_model_version{bandit="shop", instance="a"}', values: 8+1x30}
      - {series: 'h2n_model_pinned{bandit="shop", instance="a"}', values: 1x10 0x20}
    alert_rule_test:
      - {alertname: H2NStaleModel, eval_time: 10m}
      - alertname: H2NStaleModel
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, bandit: shop, instance: a}
            exp_annotations: {summary: "a does not take up new models of shop."}

  - name: a pin that is forgotten
    interval: 1m
    input_series:
      - {series: 'h2n_model_pinned{bandit="shop"}', values: 1x1500}
    alert_rule_test:
      - {alertname: H2NModelPinned, eval_time: 23h}
      - alertname: H2NModelPinned
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: info, bandit: shop}
            exp_annotations: {summary: "A model of shop has been pinned for a day."}

  - name: a hiccup of both feeds, and then a collapse
    interval: 1m
    input_series:
      - {series: 'h2n_rewards_collapsed{bandit="shop"}', values: 1x2 0x7 1x30}
      - {series: 'h2n_events_collapsed{bandit="shop"}', values: 1x2 0x7 1x30}
    alert_rule_test:
      - {alertname: H2NRewardsCollapsed, eval_time: 2m}
      - {alertname: H2NEventsStopped, eval_time: 20m}
      - alertname: H2NRewardsCollapsed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, bandit: shop}
            exp_annotations: {summary: "shop gets far fewer rewards than usual for what it shows."}
      - alertname: H2NEventsStopped
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, bandit: shop}
            exp_annotations: {summary: "shop gets far fewer events than usual for what it shows."}

  - name: rewards stop while rounds go on
    interval: 1m
    input_series:
      - {series: 'h2n_rounds_total{bandit="shop"}', values: 0+100x150}
      - {series: 'h2n_rewards_total{bandit="shop", status="recorded"}', values: 0+5x60 300x90}
    alert_rule_test:
      - {alertname: H2NNoFeedback, eval_time: 1h}
      - alertname: H2NNoFeedback
        eval_time: 2h30m
        exp_alerts:
          - exp_labels: {severity: warning, bandit: shop}
            exp_annotations: {summary: "shop served over 1,000 rounds in an hour and recorded no reward."}
