"""What the columns of a publisher's table may hold, and the names that they usually have."""

import re
import unicodedata
from collections.abc import Mapping

from msgspec import Struct

PERSON = (
    "user_id reader_id visitor_id user reader visitor uid cookie_id cookie client_id user_pseudo_id "
    "anonymous_id customer_id subscriber_id domain_userid network_userid distinct_id member_id person_id "
    "account_id profile_id full_visitor_id idvisitor device_id browser_id user_identifier "
    "client_key effective_user_id app_instance_id visitor_site_id mcvisid"
)
VISIT = "session_id session visit_id idvisit domain_sessionid ga_session_id"
IP_ADDRESS = (
    "http_x_forwarded_for x_forwarded_for http_cf_connecting_ip cf_connecting_ip http_x_real_ip x_real_ip "
    "client_ip request.client_ip remote_addr remote_ip request.remote_ip c_ip client_host ip ip_address "
    "request.remote_addr request_ip source.ip source.address remote_host"
)
PREVIOUS_ARTICLE = "previous previous_article previous_article_id previous_item_id prev_article_id"

_ARTICLE_ID = (
    "article_id item_id news_id content_id story_id post_id page_id doc_id click_article_id document_id"
)
_PUBLISHED = (
    "published_at published publication_time publication_date publish_time publish_date published_time "
    "published_date date_published pub_date pub_time"
)
_ABOUT_ARTICLE = {
    "publisher": "publisher_id publisher domain_id site_id site",
    "title": "title headline article_title news_title item_title page_title",
    "text": "teaser text summary abstract description lead subtitle excerpt body content",
    "kicker": "kicker",
    "url": "canonical_url url article_url page_url page_location link event_url",
    "image": "image_url image img thumbnail",
    "categories": "categories category_str category category_id section sections section_id topics "
    "topic category1",
    "keywords": "keywords keyword tags",
    "author": "author byline",
    "expires": "expires_at expires",
}
# Tools nest an event's own fields under these, and RecBole and MongoDB add a type to a name.
_WRAPPING = re.compile(
    r"^(?:\*\.)?(?:event_params[._]|(?:(?:event_)?properties|params|context|_source|httpRequest)\."
    r"(?:\[Amplitude\])?|custom(?:User|Event):|ym:pv:)|:(?:token|float)(?:_seq)?$|\.\$(?:oid|date)$",
    re.IGNORECASE,
)


class Roles(Struct, frozen=True):
    """Of one kind of table."""

    usual_names: Mapping[str, str]
    """Each role's names, likeliest first."""
    required: tuple[str, ...]
    option: str


VIEWS = Roles(
    {
        "event": "event_name event event_type hit_type action type clicked is_click",
        "reader": f"{PERSON} {VISIT} {IP_ADDRESS}",
        "article": f"{_ARTICLE_ID} article item story nid url page_url page_location article_url "
        "canonical_url full_page_url current_url event_url page_path_plus_query_string page page_path "
        "url_path "
        "page_urlpath pathname request_uri request.uri request_url request_path cs_uri_stem request "
        "client_request_uri path uri link url.original url.path "
        "page_path_and_screen_class page_path_query_string",
        "time": "timestamp time ts time_ms timestamp_ms datetime event_time event_timestamp viewed_at "
        "view_time read_at read_time visited_at visit_time click_timestamp click_time unix_time event_ts "
        "event_timestamp_micros event_time_utc timestamp_utc hit_timestamp hit_time_utc accessed_at "
        "created_at ts_action "
        "impression_time derived_tstamp collector_tstamp time_iso8601 time_local server_time event_datetime "
        "timestamp_micros date_hour_minute occurred_at start_utc start_tstamp edge_start_timestamp "
        "date_hour_and_minute date_hour zeitstempel uhrzeit heure hora",
        "date": "date day event_date datum fecha",
        "hour": "hour",
        "minute": "minute",
        "region": "region region_id click_region geo_region subdivision1 geo state country geo_country",
        "device": "device_category device device_type click_device_group dvce_type",
        "os": "os operating_system device.operating_system click_os os_family",
        "referrer": "referrer_type click_referrer_type refr_medium referrer_host_class referrer referer",
        "previous": f"{PREVIOUS_ARTICLE} previous_url previous_page page_referrer referrer_url http_referer "
        "cs_referer request.headers.referer referrer_path referrer referer",
        "published": _PUBLISHED,
        **_ABOUT_ARTICLE,
        "user_agent": "user_agent http_user_agent cs_user_agent request.headers.user_agent "
        "client_request_user_agent ua agent",
        "is_crawler": "is_bot is_crawler is_robot",
        "status": "status status_code http_status response_code response_status sc_status downstream_status "
        "edge_response_status",
        "method": "method request_method http_method cs_method request.method client_request_method request",
        "host": "hostname host_header host page_urlhost http_host request.host request_host "
        "client_request_host",
        "query": "url_query page_urlquery cs_uri_query query_string",
        "previous_host": "referrer_domain",
        "visit_start": "",
        "parameter": "",
    },
    ("reader", "article", "time"),
    "--column",
)

ARTICLES = Roles(
    {
        "article": f"{_ARTICLE_ID} id article item story nid url link",
        "published": f"{_PUBLISHED} created_at created_at_ts created timestamp datetime date time",
        "updated": "updated_at updated modified_at modified last_modified last_modified_time",
        "language": "language lang",
        **_ABOUT_ARTICLE,
    },
    ("article",),
    "--article-column",
)


def key(name: str) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def inner_key(name: str) -> str:
    """`event_params.page_location` also goes by `page_location`."""
    return key(_WRAPPING.sub("", name.strip()))


def is_among(name: str, names: str) -> bool:
    return inner_key(name) in map(key, names.split())
