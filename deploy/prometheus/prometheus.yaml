# /metrics describes the whole system, so one address is enough. It takes the dashboard's login.
rule_files: [rules.yaml]
scrape_configs:
  - job_name: readnext
    scrape_interval: 15s
    basic_auth: {username: NAME, password: PASSWORD}
    static_configs: [{targets: ["127.0.0.1:8070"]}]
