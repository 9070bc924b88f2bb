# promtool test rules rules_test.yaml
rule_files: [rules.yaml]
evaluation_interval: 30s
tests:
  - name: a well system is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="readnext"}', values: 1x20}
      - {series: 'readnext_store_up{store="mongodb"}', values: 1x20}
      - {series: 'readnext_members{role="gateway"}', values: 2x20}
      - {series: readnext_archive_lag_seconds, values: 0.2x20}
      - {series: 'readnext_list_lag_seconds{publisher="1",list="catalogue"}', values: 3x20}
      - {series: 'readnext_gateway_shed_total{gateway="a"}', values: 7x20}
      - {series: 'readnext_untrusted_proxy{gateway="a"}', values: 0x20}
      - {series: 'readnext_gateway_degraded_total{gateway="a"}', values: 0+1x20}
      - {series: 'readnext_gateway_replies_total{gateway="a"}', values: 0+1000x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: readnext_worker_lag_seconds
        eval_time: 15m
        exp_samples: [{labels: readnext_worker_lag_seconds, value: 3}]
  - name: a disk that fills gives a ticket long before it pages
    interval: 5m
    input_series:
      - {series: 'readnext_disk_days_left{shard="a"}', values: 400x40}
      - {series: 'readnext_disk_days_left{shard="b"}', values: Inf 31 21x20 2.5x10}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
    alert_rule_test:
      - alertname: ReadnextDiskFilling
        eval_time: 80m
        exp_alerts:
          - {exp_labels: {severity: ticket}, exp_annotations: {summary: MongoDB's disk will be full in 21 days.}}
      - {alertname: ReadnextDiskNearlyFull, eval_time: 80m, exp_alerts: []}
      - alertname: ReadnextDiskNearlyFull
        eval_time: 120m
        exp_alerts:
          - {exp_labels: {severity: page}, exp_annotations: {summary: MongoDB's disk will be full in 2.5 days.}}
  - name: a sick one raises every other alert
    interval: 1m
    input_series:
      - {series: 'up{job="readnext"}', values: 0x20}
      - {series: 'readnext_store_up{store="mongodb"}', values: 0x20}
      - {series: 'readnext_members{role="gateway"}', values: 0x20}
      - {series: readnext_archive_lag_seconds, values: 0+60x20}
      - {series: readnext_backlog_ratio, values: 0+0.1x20}
      - {series: readnext_unreadable_messages, values: 0+1x20}
      - {series: 'readnext_list_lag_seconds{publisher="1",list="catalogue"}', values: 0+60x20}
      - {series: 'readnext_list_lag_seconds{publisher="1",list="trending"}', values: 0+60x20}
      - {series: 'readnext_list_missing{publisher="1",list="adaptive"}', values: 1x20}
      - {series: 'readnext_spool_files{gateway="a"}', values: 0+10x20}
      - {series: 'readnext_gateway_shed_total{gateway="a"}', values: 0+5x20}
      - {series: 'readnext_untrusted_proxy{gateway="a"}', values: 1x20}
      - {series: 'readnext_gateway_degraded_total{gateway="a"}', values: 0+20x20}
      - {series: 'readnext_gateway_replies_total{gateway="a"}', values: 0+1000x20}
      - {series: 'readnext_reply_seconds_bucket{le="0.1"}', values: 0+990x20}
      - {series: readnext_reply_seconds_count, values: 0+1000x20}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{value: 14}]
      - expr: readnext_worker_lag_seconds
        eval_time: 15m
        exp_samples: [{labels: readnext_worker_lag_seconds, value: 0}]
