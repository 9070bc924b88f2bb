"""Which column of a publisher's table holds what."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from msgspec import Struct

from readnext.errors import UserError, unknown

_ARTICLE_ID = "article_id item_id news_id content_id story_id post_id page_id doc_id click_article_id"
_PUBLISHED = (
    "published_at published publication_time publication_date publish_time publish_date published_time "
    "published_date date_published pub_date pub_time"
)
_ABOUT_ARTICLE = {
    "publisher": "publisher_id publisher domain_id site_id site",
    "title": "title headline article_title news_title item_title page_title",
    "text": "teaser text summary abstract description lead subtitle excerpt body content",
    "kicker": "kicker",
    "url": "url article_url page_url link",
    "image": "image_url image img thumbnail",
    "categories": "categories category category_id section sections section_id topics topic",
    "keywords": "keywords keyword tags",
    "author": "author byline",
    "expires": "expires_at expires",
}


class Roles(Struct, frozen=True):
    """What the columns of one kind of table may hold."""

    usual_names: Mapping[str, str]
    """Each role's names, likeliest first."""
    required: tuple[str, ...]
    option: str

    def find(self, header: Sequence[str], named: Mapping[str, str]) -> dict[str, int]:
        """Each role's position in the header. `named` overrides the usual names; "" turns a role off."""
        keys = [_key(name) for name in header]
        found = {}
        for role, name in named.items():
            if role not in self.usual_names:
                raise unknown(f"{self.option} role", role, self.usual_names)
            if name:
                if _key(name) not in keys:
                    raise unknown("column", name, filter(None, header))
                found[role] = header.index(name) if name in header else keys.index(_key(name))
        taken = {keys[position] for position in found.values()}
        for role, names in self.usual_names.items():
            usual = (key for key in map(_key, names.split()) if key in keys and key not in taken)
            if role not in named and (key := next(usual, None)):
                if keys.count(key) > 1:
                    raise UserError(f"two columns are called {header[keys.index(key)]!r}")
                found[role] = keys.index(key)
        if "time" in self.required and "time" not in found and "date" in found:
            found["time"] = found.pop("date")
        for role in self.required:
            if role not in found:
                raise UserError(
                    f"no {role} column among {', '.join(filter(None, header)):.300}: "
                    f"name it with {self.option} {role}=NAME"
                )
        return found


VIEWS = Roles(
    {
        "reader": "user_id reader_id visitor_id user reader visitor uid cookie_id cookie client_id "
        "user_pseudo_id anonymous_id customer_id subscriber_id session_id session",
        "article": f"{_ARTICLE_ID} article item story nid page url page_url page_path path",
        "time": "timestamp time ts time_ms timestamp_ms datetime event_time event_timestamp viewed_at "
        "view_time read_at read_time visited_at visit_time click_timestamp click_time unix_time created_at",
        "date": "date day",
        "region": "region region_id click_region geo state country",
        "device": "device device_type device_category click_device_group",
        "os": "os operating_system click_os",
        "referrer": "referrer_type click_referrer_type referrer referer",
        "published": _PUBLISHED,
        **_ABOUT_ARTICLE,
    },
    ("reader", "article", "time"),
    "--column",
)

ARTICLES = Roles(
    {
        "article": f"{_ARTICLE_ID} id article item story nid url",
        "published": f"{_PUBLISHED} created_at created_at_ts created timestamp datetime date time",
        "updated": "updated_at updated modified_at modified last_modified",
        "language": "language lang",
        **_ABOUT_ARTICLE,
    },
    ("article",),
    "--article-column",
)


def _key(name: str) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
