"""What OpenAI's two APIs share, wherever they are served."""

from typing import ClassVar

from evalgate.net.failures import HttpFailure
from evalgate.net.urls import openai_urls
from evalgate.targets.draft import Draft
from evalgate.targets.endings import names_the_filter
from evalgate.targets.http_protocol import HttpProtocol


class OpenAIProtocol(HttpProtocol):
    route: ClassVar[str]

    def default_urls(self, base: str) -> list[str]:
        return openai_urls(base, self.route, versioned=True)

    def read_failure(self, draft: Draft, failure: HttpFailure) -> None:
        if failure.status == 400 and names_the_filter(failure.body):
            draft.filtered()
        else:
            super().read_failure(draft, failure)
