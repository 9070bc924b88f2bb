# What each alert means, and what to do, is in docs/reference/monitoring.md.
groups:
  - name: readnext
    rules:
      - record: readnext_worker_lag_seconds
        # More workers are no help while MongoDB is down.
        expr: >
          max(readnext_list_lag_seconds or readnext_archive_lag_seconds)
          * on() min(readnext_store_up)

      - alert: ReadnextUnreachable
        expr: up{job="readnext"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: NGINX or the dashboard does not answer.}
      - alert: ReadnextStoreDown
        expr: readnext_store_up == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.store }} does not answer."}
      - alert: ReadnextNoGateway
        expr: readnext_members{role="gateway"} == 0
        for: 30s
        labels: {severity: page}
        annotations: {summary: No gateway is running.}
      - alert: ReadnextRefusing
        expr: sum(rate(readnext_gateway_shed_total[2m])) > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: Gateways answer 503 to some messages.}
      - alert: ReadnextBacklogHalfFull
        expr: readnext_backlog_ratio > 0.5
        labels: {severity: page}
        annotations: {summary: "The backlog is at {{ $value | humanizePercentage }} of its bound."}
      - alert: ReadnextDiskFilling
        expr: min(readnext_disk_days_left) < 30
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: 'MongoDB''s disk will be full in {{ $value | printf "%.0f" }} days.'}
      - alert: ReadnextDiskNearlyFull
        expr: min(readnext_disk_days_left) < 3
        labels: {severity: page}
        annotations: {summary: 'MongoDB''s disk will be full in {{ $value | printf "%.1f" }} days.'}
      - alert: ReadnextArchiveBehind
        expr: readnext_archive_lag_seconds > 30
        for: 2m
        labels: {severity: ticket}
        annotations: {summary: "The archive is {{ $value | humanizeDuration }} behind."}
      - alert: ReadnextCatalogueBehind
        expr: max(readnext_list_lag_seconds{list="catalogue"}) > 15
        for: 1m
        labels: {severity: page}
        annotations: {summary: Withdrawals and new articles do not reach the gateways.}
      - alert: ReadnextListsBehind
        expr: max by (list) (readnext_list_lag_seconds{list!="catalogue"}) > 60
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.list }} is {{ $value | humanizeDuration }} behind."}
      - alert: ReadnextListsMissing
        expr: count by (list) (readnext_list_missing) > 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.list }} has no lists for {{ $value }} publishers."}
      - alert: ReadnextDegraded
        expr: sum(rate(readnext_gateway_degraded_total[5m])) / sum(rate(readnext_gateway_replies_total[5m])) > 0.01
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value | humanizePercentage }} of replies are given without Redis."}
      - alert: ReadnextSlowReplies
        expr: >
          sum(rate(readnext_reply_seconds_bucket{le="0.1"}[5m])) / sum(rate(readnext_reply_seconds_count[5m]))
          < 0.999
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: More than one reply in a thousand takes over 100 ms.}
      - alert: ReadnextSpoolStuck
        expr: readnext_spool_files > 10
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "The spool of {{ $labels.gateway }} does not drain."}
      - alert: ReadnextUntrustedProxy
        expr: max(readnext_untrusted_proxy) == 1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "All readers count as one address: name the proxy in trusted_proxies."}
      - alert: ReadnextUnreadable
        expr: delta(readnext_unreadable_messages[1h]) > 0
        labels: {severity: ticket}
        annotations: {summary: Stream entries were set aside as unreadable.}
