# Run this with "promtool test rules alerts_test.yml".
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a handoff raises nothing, whether the scrapes see a gap or an overlap
    interval: 1m
    input_series:
      - {series: 'tenure_leader{job="app", instance="a", name="/gap"}', values: 1x5 0x20}
      - {series: 'tenure_leader{job="app", instance="b", name="/gap"}', values: 0x6 1x19}
      - {series: 'tenure_leader{job="app", instance="a", name="/overlap"}', values: 1x6 0x19}
      - {series: 'tenure_leader{job="app", instance="b", name="/overlap"}', values: 0x5 1x20}
      - {series: 'tenure_grants_total{job="app", instance="b", recipe="election", name="/gap"}', values: 0x6 1x19}
      - {series: 'tenure_grants_total{job="app", instance="b", recipe="mutex", name=""}', values: 0+100x25}
    alert_rule_test:
      - {eval_time: 6m, alertname: TenureNoLeader}
      - {eval_time: 6m, alertname: TenureTwoLeaders}
      - {eval_time: 9m, alertname: TenureNoLeader}
      - {eval_time: 9m, alertname: TenureTwoLeaders}
      - {eval_time: 20m, alertname: TenureLeaderFlapping}

  - name: nobody leads, though the candidates live or because they have all died
    interval: 1m
    input_series:
      - {series: 'tenure_leader{job="app", instance="a", name="/idle"}', values: 1x5 0x20}
      - {series: 'tenure_leader{job="app", instance="b", name="/idle"}', values: 0x26}
      - {series: 'tenure_leader{job="app", instance="c", name="/dead"}', values: 1x5 stale}
      - {series: 'tenure_leader{job="other", instance="d", name="/idle"}', values: 1x26}
    alert_rule_test:
      - {eval_time: 7m, alertname: TenureNoLeader}
      - eval_time: 8m
        alertname: TenureNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: app, name: /idle}
            exp_annotations: {summary: Nobody in app leads /idle.}
          - exp_labels: {severity: critical, job: app, name: /dead}
            exp_annotations: {summary: Nobody in app leads /dead.}

  - name: two lead
    interval: 1m
    input_series:
      - {series: 'tenure_leader{job="app", instance="a", name="/split"}', values: 1x10}
      - {series: 'tenure_leader{job="app", instance="b", name="/split"}', values: 0x4 1x5}
      - {series: 'tenure_leader{job="app", instance="b", name="/fine"}', values: 1x10}
    alert_rule_test:
      - eval_time: 7m
        alertname: TenureTwoLeaders
        exp_alerts:
          - exp_labels: {severity: critical, job: app, name: /split}
            exp_annotations: {summary: 2 candidates in app lead /split.}

  - name: leaders keep losing their terms, or keep crashing
    interval: 1m
    input_series:
      - {series: 'tenure_grants_total{job="app", instance="a", recipe="election", name="/losing"}', values: 0+1x20}
      - {series: 'tenure_grants_total{job="app", instance="a", recipe="election", name="/crashing"}', values: 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1}
      - {series: 'tenure_grants_total{job="app", instance="b", recipe="election", name="/crashing"}', values: 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0}
    alert_rule_test:
      - eval_time: 15m
        alertname: TenureLeaderFlapping
        exp_alerts:
          - exp_labels: {severity: warning, job: app, name: /losing}
            exp_annotations: {summary: Terms of /losing in app keep ending.}
          - exp_labels: {severity: warning, job: app, name: /crashing}
            exp_annotations: {summary: Terms of /crashing in app keep ending.}
