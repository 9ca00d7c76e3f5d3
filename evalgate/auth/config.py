"""`auth` as users write it."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from evalgate.config.file_model import FileModel, Name
from evalgate.net.urls import checked_url, is_loopback

_OAUTH = {"token_url", "client_id", "client_secret"}
OAUTH_OPTIONS = {"scope", "audience", "resource"}


def _checked_token_url(url: str) -> str:
    if "${" in url:  # unset, in a run that calls no agent
        return url
    if checked_url(url).lower().startswith("http://") and not is_loopback(url):
        raise ValueError("it starts `http://`, which would send the secret unencrypted. Use `https://`")
    return url.strip()


class AuthConfig(FileModel):
    token_url: Annotated[Name, AfterValidator(_checked_token_url)] | None = Field(
        None, description="OAuth client credentials."
    )
    client_id: Name | None = None
    client_secret: Name | None = None
    scope: Name | None = None
    audience: Name | None = Field(None, description="The API that the token is for, as Auth0 asks for it.")
    resource: Name | None = Field(None, description="The same, as RFC 8707 and AD FS ask for it.")
    databricks: bool = Field(False, description="Sign in as the DATABRICKS_* variables say. Short: `auth: databricks`.")
    command: Name | None = Field(None, description="A shell command that prints a token.")
    azure: Name | None = Field(None, description="The scope of a token from Azure's sign-in.")

    @model_validator(mode="after")
    def _check_one_way(self) -> Self:
        given = {name for name in self.model_fields_set if getattr(self, name)}
        if given - OAUTH_OPTIONS != _OAUTH and given not in ({"command"}, {"azure"}, {"databricks"}):
            ways = "`token_url`, `client_id` and `client_secret`; or `command`; or `azure`. Or write `auth: databricks`"
            raise ValueError(f"this is not one whole way to sign in. Give {ways}")
        return self


def _expand_shorthand(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value != "databricks":
        raise ValueError("the only way that is one word is `databricks`. For a fixed token, use `api_key`")
    return {"databricks": True}


AuthField = Annotated[AuthConfig | None, BeforeValidator(_expand_shorthand, AuthConfig | Literal["databricks"] | None)]
