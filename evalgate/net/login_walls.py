"""Tells an app's own answers from what stands in front of it."""

import re

import httpx2

_LOGIN = re.compile(
    r"log-?[io]n|sign[-_]?in|\bsso\b|oauth|oidc|saml|\bauth\b|authorize|cloudflareaccess", re.IGNORECASE
)
_NO_DEPLOYMENT = re.compile(
    r"DEPLOYMENT_NOT_FOUND|Site not found|Not Found - Request ID|No such app|no-such-app"
    r"|Application not found|Container App is stopped or does not exist|Azure Static Web Apps - 404",
    re.IGNORECASE,
)
_VERCEL = "Create a Protection Bypass for Automation and send it as the header `x-vercel-protection-bypass`"
_CLOUDFLARE = "Send a service token as the headers `CF-Access-Client-Id` and `CF-Access-Client-Secret`"
_PROTECTIONS = {
    "vercel": ("Vercel's Deployment Protection", _VERCEL),
    "cloudflareaccess": ("Cloudflare Access", _CLOUDFLARE),
    "netlify": ("Netlify's password protection", "Exempt the agent's path from it"),
}
_ANY_PROTECTION = ("a login wall", "Send credentials that it accepts in `target.headers`, or lift the protection")


def same_origin(one: httpx2.URL, other: httpx2.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def redirect_of(response: httpx2.Response) -> httpx2.URL | None:
    return response.next_request.url if response.next_request else None


def login_wall(response: httpx2.Response, body: str) -> str | None:
    """Names the protection that answered in the agent's place, and what to do about it."""
    destination = redirect_of(response)
    if destination:
        elsewhere = "" if destination.host == response.url.host else destination.host
        added_path = destination.path.removeprefix(response.url.path)
        if not _LOGIN.search(f"{elsewhere} {added_path}"):
            return None
        sign = f"it redirects to {destination.host}{destination.path}"
    elif response.status_code in (401, 403) and "html" in response.headers.get("content-type", ""):
        sign = f"it answers HTTP {response.status_code} with a web page"
    else:
        return None
    clues = f"{destination or ''} {response.headers.get('server', '')} {body}".lower()
    name, advice = _protection_in(clues)
    return f"is protected by {name}: {sign}. {advice}"


def _protection_in(clues: str) -> tuple[str, str]:
    for clue, protection in _PROTECTIONS.items():
        if clue in clues:
            return protection
    return _ANY_PROTECTION


def led_to_page(response: httpx2.Response) -> str:
    """For a redirect that ended at a web page, whatever that page is called."""
    name, advice = _ANY_PROTECTION
    return f"seems to be protected by {name}: it redirects to the web page {response.url.path}. {advice}"


def not_deployed(response: httpx2.Response, body: str) -> bool:
    """A gateway error, or a host's own page for a deployment that it does not have."""
    if response.status_code in (502, 503, 504) or 520 <= response.status_code <= 530:
        return True
    by_host = response.headers.get("x-render-routing") == "no-server" or "ngrok-error-code" in response.headers
    clues = f"{response.headers.get('x-vercel-error', '')} {body}"
    return response.status_code in (404, 410) and (by_host or bool(_NO_DEPLOYMENT.search(clues)))
