# Alert rules for the metrics of this module. docs/monitoring.md explains them.
# They take an election to be all the candidates that share a job and a name.
groups:
  - name: tenure
    rules:
      # Looking back keeps an election in view when every candidate has died, and its series with it.
      - alert: TenureNoLeader
        expr: |
          count by (job, name) (last_over_time(tenure_leader[1h]))
            unless on (job, name) tenure_leader > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Nobody in {{ $labels.job }} leads {{ $labels.name }}."

      # Candidates are scraped at different moments, so a handoff can show two for one interval.
      - alert: TenureTwoLeaders
        expr: sum by (job, name) (tenure_leader) > 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} candidates in {{ $labels.job }} lead {{ $labels.name }}."

      # This counts the terms that begin, since a leader that crashes never reports an end.
      - alert: TenureLeaderFlapping
        expr: sum by (job, name) (increase(tenure_grants_total{recipe="election", name!="other"}[15m])) > 5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Terms of {{ $labels.name }} in {{ $labels.job }} keep ending."
