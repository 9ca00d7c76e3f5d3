"""Signs in to a project and opens it. Azure's libraries are slow to load, so each is loaded when first needed."""

from functools import cached_property
from typing import TYPE_CHECKING

from evalgate.base.errors import Inconclusive
from evalgate.base.threads import in_thread
from evalgate.config.runtime import Machine
from evalgate.net.failures import BAD_SETTINGS, unusable_setting
from evalgate.suite.types import Suite

if TYPE_CHECKING:
    from evalgate.auth.azure import SignIn
    from evalgate.foundry.project import Project


class Connection:
    def __init__(self, suite: Suite, machine: Machine, deadline: float) -> None:
        self._suite = suite
        self._machine = machine
        self._deadline = deadline
        self._project: Project | None = None

    @cached_property
    def _sign_in(self) -> "SignIn":
        from evalgate.auth.azure import SignIn

        return SignIn(self._machine)

    async def sign_in(self) -> str:
        return await in_thread(lambda: self._sign_in.get_token().token)

    async def token(self) -> str:
        return self._sign_in.current or await self.sign_in()

    def expire(self, token: str) -> None:
        if token == self._sign_in.current:
            self._sign_in.expire()

    async def project(self) -> "Project":
        if self._project is None:
            self._project = await in_thread(self._open)
        return self._project

    def _open(self) -> "Project":
        from evalgate.foundry.project import Project

        config = self._suite.config
        console = self._machine.console
        endpoint = config.foundry.endpoint or ""
        try:
            return Project(endpoint, self._sign_in, console, self._deadline, private=config.report.private)
        except BAD_SETTINGS as error:
            raise Inconclusive(unusable_setting(error)) from None

    def close(self) -> None:
        if self._project:
            self._project.close()
