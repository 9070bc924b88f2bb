"""Views of pages that are not known as articles, kept in case a feed's next poll says that they are."""

from collections.abc import Iterable

from msgspec import Struct, structs

from readnext.catalogue.aliases import path_of
from readnext.durations import DAY
from readnext.feed.messages import Login, PageMessage, Request, View

_MAX_VIEWS = 50_000
_MAX_VIEWS_A_PATH = 10_000
_KEPT = DAY


class PendingViews(Struct):
    by_path: dict[str, list[tuple[View | Request, bool]]] = {}
    """Each with whether the models have learnt it under the page's own name. Longest idle first."""
    count: int = 0
    logins: dict[str, tuple[str, int]] = {}
    """By anonymous reader, the account and time of a login that views here may precede. Oldest first."""

    def add(self, view: PageMessage, is_learnt: bool) -> None:
        assert isinstance(view, View | Request)
        views = self.by_path.pop(path := path_of(view.article or ""), [])
        self.by_path[path] = views
        if len(views) == _MAX_VIEWS_A_PATH:  # such as the front page's, which must not crowd out the rest
            del views[: _MAX_VIEWS_A_PATH // 2]
            self.count -= _MAX_VIEWS_A_PATH // 2
        views.append((structs.replace(view, keywords={}), is_learnt))
        self.count += 1
        while True:
            path, idlest = next(iter(self.by_path.items()))
            if self.count <= _MAX_VIEWS and idlest[-1][0].time > view.time - _KEPT:
                return
            self.count -= len(self.by_path.pop(path))

    def add_login(self, login: Login) -> None:
        if self.count and login.reader:
            self.logins.setdefault(login.anonymous, (login.reader, login.time))
        while self.logins:
            oldest, (_, time) = next(iter(self.logins.items()))
            if len(self.logins) <= _MAX_VIEWS and time > login.time - _KEPT:
                return
            del self.logins[oldest]

    def take(self, paths: Iterable[str]) -> list[tuple[View | Request, bool]]:
        taken = [each for path in sorted(paths) for each in self.by_path.pop(path, ())]
        self.count -= len(taken)
        for view, _ in taken:
            if (login := self.logins.get(view.reader or "")) and view.time <= login[1]:
                view.reader = login[0]
        return sorted(taken, key=lambda each: each[0].time)
