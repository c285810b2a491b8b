# docs/operations.md says what to do about each alert. `promtool test rules alerts.test.yml` tests them.
# Every replica reports the figures that are read from SQL, hence max() over replicas.
groups:
  - name: h2n-serving
    rules:
      - alert: H2NApiDown
        expr: absent(up{job="h2n-api"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No API replica answers.

      - alert: H2NServerErrors
        expr: sum(rate(h2n_requests_total{status=~"5.."}[5m])) / sum(rate(h2n_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: More than 1% of requests fail.

      - alert: H2NSlowRecommendations
        expr: histogram_quantile(0.99, sum by (le) (rate(h2n_request_seconds_bucket{route="/recommend"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One recommendation in a hundred takes over 250 ms.

      - alert: H2NSheddingLoad
        expr: sum(rate(h2n_shed_requests_total[1m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests are refused because of overload.

      - alert: H2NWorkersDying
        # Not at the first death: that worker is replaced at once.
        expr: increase(h2n_worker_deaths_total[15m]) > 2.5
        labels: {severity: warning}
        annotations:
          summary: The workers of {{ $labels.instance }} keep dying.

      - alert: H2NEventsRefused
        expr: |
          sum(rate(h2n_requests_total{route="/events", method="POST", status=~"404|413|422"}[5m]))
          / sum(rate(h2n_requests_total{route="/events", method="POST"}[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of the calls that send events are refused as invalid.

  - name: h2n-storage
    rules:
      - alert: H2NDatabaseDown
        expr: min(h2n_database_up) == 0 unless sum(increase(h2n_database_errors_total{cause="disk_full"}[2m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A replica cannot reach the database, so it refuses feedback.

      - alert: H2NDiskFull
        expr: sum(increase(h2n_database_errors_total{cause="disk_full"}[2m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The database's disk is full, so writes are refused.

      - alert: H2NDatabaseReadOnly
        # A failover passes through this for a moment.
        expr: sum(increase(h2n_database_errors_total{cause="read_only"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The database that H2N reaches is read-only.

      - alert: H2NRoundsDropped
        expr: sum(increase(h2n_dropped_rounds_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Rounds were served and lost, because the backlog was full.

      - alert: H2NCacheDown
        expr: min(h2n_cache_up) == 0 unless sum(increase(h2n_cache_refused_writes_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica cannot reach Redis, so it reads from the database.

      - alert: H2NCacheFull
        expr: sum(increase(h2n_cache_refused_writes_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Redis is full and refuses writes, so more reads go to the database.

      - alert: H2NHistoryUnavailable
        expr: sum(rate(h2n_unavailable_histories_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Users get a stranger's answer, because their history cannot be read in time.

  - name: h2n-learning
    rules:
      - alert: H2NNoTrainer
        expr: max by (bandit) (h2n_trainer_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No trainer leads {{ $labels.bandit }}.

      - alert: H2NTrainingLag
        expr: max by (bandit) (h2n_live_lag_seconds) > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rewards of {{ $labels.bandit }} wait over two minutes to be learned.

      - alert: H2NTrainingFails
        expr: max by (bandit) (h2n_training_failures) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Training {{ $labels.bandit }} keeps failing. The last good model serves.

      - alert: H2NEventsBehind
        expr: h2n_events_lag_seconds > 10
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is over ten seconds behind the stored events."

      - alert: H2NNeighboursFail
        expr: max by (bandit) (h2n_neighbours_failed) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The neighbours of {{ $labels.bandit }} cannot be built. The last good ones serve.

      - alert: H2NModelRejected
        # A counter that is born at 1 shows no increase, so a new series counts too.
        expr: |
          sum by (bandit) (
            increase(h2n_rejected_models_total[15m]) > 0
            or (h2n_rejected_models_total > 0 unless h2n_rejected_models_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: A stored model of {{ $labels.bandit }} is damaged and was not served.

      - alert: H2NStaleModel
        # A model is old on a quiet bandit too, and any replica is a version behind for a moment. Stale is both.
        expr: h2n_model_age_seconds > 300 and h2n_model_version < h2n_newest_model_version and h2n_model_pinned == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not take up new models of {{ $labels.bandit }}."

      - alert: H2NModelPinned
        expr: max by (bandit) (h2n_model_pinned) == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: A model of {{ $labels.bandit }} has been pinned for a day.

      - alert: H2NRewardsCollapsed
        expr: max by (bandit) (h2n_rewards_collapsed) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.bandit }} gets far fewer rewards than usual for what it shows."

      - alert: H2NEventsStopped
        expr: max by (bandit) (h2n_events_collapsed) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bandit }} gets far fewer events than usual for what it shows."

      - alert: H2NNoFeedback
        expr: |
          sum by (bandit) (increase(h2n_rounds_total[1h])) > 1000
          unless sum by (bandit) (increase(h2n_rewards_total{status="recorded"}[1h])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bandit }} served over 1,000 rounds in an hour and recorded no reward."
