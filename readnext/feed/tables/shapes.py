"""What is particular to the exports of well-known tools and data sets."""

import re
from collections.abc import Collection

from msgspec import Struct


class Shape(Struct, frozen=True):
    name: str
    signature: str = ""
    """Columns that together identify it."""
    line: str = ""
    """Without a header, a pattern that identifies a line. Its named groups are the columns."""
    fields: dict[int, str] = {}
    """Or else, for a line of fields between tabs, their names by position from 0."""
    is_of_articles: bool = False
    columns: dict[str, str] = {}
    """Names by role, in place of the usual ones. "" turns a role off."""
    misleading: str = ""
    """Columns that have a usual name and another meaning."""
    page_view: str = ""
    """What the event column holds for a page view."""
    article_pattern: str = ""
    """Finds the articles in a cell that holds more."""
    time_format: str | None = None
    note: str = ""


_QUOTED = r'(?:[^"\\]|\\.)*'

PLAIN = Shape("table")
SHAPES = (
    *(
        Shape(
            "GA4, a row for each parameter",
            signature=f"user_pseudo_id {parameter} {value}",
            columns={"article": f"page_location page_url page_path {value}", "parameter": parameter},
        )
        for parameter, value in (
            ("event_params.key", "event_params.value.string_value"),
            ("event_params_key", "event_params_value_string_value"),
            ("key", "string_value"),
        )
    ),
    Shape(
        "GA4",
        signature="user_pseudo_id event_name",
        columns={"text": "", "event": "event_name"},  # its `content` is a campaign's
        misleading="item_id",  # a shop's product
        page_view="page_view",
    ),
    Shape(
        "Matomo visit log",
        signature="idVisit actionDetails.url",
        columns={
            "article": "actionDetails.url",
            "url": "actionDetails.url",
            "time": "actionDetails.timestamp actionDetails.serverTimePretty",
            "visit_start": "firstActionTimestamp",
            "event": "actionDetails.type",
            "title": "actionDetails.pageTitle",
            **dict.fromkeys(("text", "previous", "keywords"), ""),
        },
        page_view="action",
    ),
    Shape(
        "Matomo database",
        signature="idvisitor server_time type",
        columns={"article": "url name", "event": "type"},
        page_view="1",
    ),
    Shape(
        "Snowplow",
        signature="collector_tstamp domain_userid event",
        line=r"(?:[^\t]*\t){3}\d{4}-\d\d-\d\d [^\t]*(?:\t[^\t]*){127}$",
        fields={
            3: "collector_tstamp",
            5: "event",
            12: "user_id",
            15: "domain_userid",
            17: "network_userid",
            0: "app_id",
            18: "geo_country",
            19: "geo_region",
            29: "page_url",
            30: "page_title",
            31: "page_referrer",
            33: "page_urlhost",
            46: "refr_term",
            44: "refr_medium",
            77: "useragent",
            98: "os_family",
            101: "dvce_type",
            123: "domain_sessionid",
            124: "derived_tstamp",
        },
        columns={"event": "event"},
        page_view="page_view",
    ),
    Shape(
        "Umami",
        signature="session_id url_path event_type",
        # Its session is a visitor, and its `visit_id` a visit.
        columns={"reader": "distinct_id session_id", "event": "event_type", "keywords": ""},
        page_view="1",
    ),
    Shape("Segment", signature="anonymousId messageId type", columns={"event": "type"}, page_view="page"),
    Shape(
        "Adobe Analytics",
        signature="hit_time_gmt post_page_event",
        columns={"event": "post_page_event", "time": "hit_time_gmt"},
        page_view="0",
    ),
    Shape("Yandex Metrica", signature="ym:pv:isPageView", columns={"event": "isPageView"}, page_view="1"),
    Shape(
        "access log",
        line=r"(?:[\w.-]+ +\| |(?:\w{3} +\d+ |[\d-]+T)[\d:.+Z-]+ \S+ \S+: )?"  # Docker Compose or syslog
        r"(?:(?P<vhost>[\w.-]+)(?::\d+)? )??(?P<remote_addr>[^\s,]+)(?:, ?[^\s,]+)* "
        r"(?:\S+ \S+|- \w[^\[]*) "
        rf'\[(?P<time_local>[^\]]+)\] "(?P<request>{_QUOTED})" (?P<status>\d{{3}}) \S+'
        rf'(?: "(?P<http_referer>{_QUOTED})" "(?P<http_user_agent>{_QUOTED})")?'
        r'(?: "(?P<http_x_forwarded_for>[\da-fA-F]*[.:][\da-fA-F]*[.:][\da-fA-F.:]+)[^"]*")?'
        # One with a port is an upstream server's.
        r'(?:.*?[ "=](?P<later_address>\d+(?:\.\d+){3}|[\da-f]{4}:[\da-f]*:[\da-f:]+)(?:[ ",]|$))?',
    ),
    Shape(
        "AWS load balancer log",
        line=r"(?:\w+ )?(?P<time>[\d-]+T\S+) \S+ (?P<client_ip>\S+):\d+ (?:\S+ ){4}(?P<status>\d{3}|-) "
        rf'(?:\S+ ){{3}}"(?P<request>{_QUOTED})" "(?P<user_agent>{_QUOTED})"',
    ),
    Shape(
        "RecBole",
        signature="item_id:token label:float",
        columns={"event": "label"},
        page_view="1",
    ),
    Shape("RecBole", signature="user_id:token item_id:token"),
    Shape(
        "MIND behaviours",
        line=r"[^\t]*\tU\d+\t\d+/\d+/\d{4} [^\t]+\t[^\t]*\t(?:N\d+(?:-[01])? ?)*\t*$",
        fields={0: "impression_id", 1: "user_id", 2: "time", 4: "impressions"},
        columns={"article": "impressions"},
        article_pattern=r"(\S+)-1\b",
        time_format="%m/%d/%Y %I:%M:%S %p",
        note="The views are the clicked impressions. The histories have no times, so they are not read.",
    ),
    Shape(
        "MIND news",
        line=r"N\d+(?:\t[^\t]*){5}\t(?:\[[^\t]*)?\t(?:\[[^\t]*)?$",
        fields=dict(enumerate(("news_id", "category", "subcategory", "title", "abstract", "url"))),
        is_of_articles=True,
    ),
    Shape(
        "MovieLens",
        line=r"(?P<user_id>\d+)(?:\t|::)(?P<item_id>\d+)(?:\t|::)(?P<rating>[0-5](?:\.\d)?)(?:\t|::)"
        r"(?P<timestamp>\d{9,10})\s*$",
    ),
    Shape(
        "EB-NeRD behaviours",
        signature="impression_time article_ids_clicked",
        # Most impressions are of the front page, which has no `article_id`.
        columns={"article": "article_id article_ids_clicked", "previous": "article_id"},
    ),
    Shape(
        "EB-NeRD history",
        signature="article_id_fixed impression_time_fixed",
        columns={"article": "article_id_fixed", "time": "impression_time_fixed"},
    ),
    # Only an article has an `id`.
    Shape("Adressa", signature="eventId userId time url id", columns={"article": "id"}),
    Shape("Adressa", signature="activeTime userId time url id", columns={"article": "id"}),
)


def of_line(line: str) -> Shape | None:
    line = line.rstrip("\r\n")[:1_000_000]
    return next((shape for shape in SHAPES if shape.line and re.match(shape.line, line)), None)


def of_header(header: Collection[str]) -> Shape:
    names = {name.replace(" ", "").casefold() for name in header}
    return next((s for s in SHAPES if s.signature and names >= {*s.signature.casefold().split()}), PLAIN)
