"""Takes secrets and personal details out of text.

Every expression starts at a boundary and its repeats are possessive or bounded, so the time is
linear in the length of the text. Scrubbing twice changes nothing more.
"""

import ipaddress
import re
from collections.abc import Callable
from typing import Any

SECRET = "[secret]"

_PASSWORD_NAMES = r"pass(?:word|wd|phrase)|pwd|(?<=_)pass"
_SECRET_NAMES = (
    rf"{_PASSWORD_NAMES}|secret|token|credentials?"
    r"|(?:api|access|account|auth|client|encryption|master|private|secret|signing)[ _-]?key"
)
_SECRET_KEY = re.compile(rf"(?:{_SECRET_NAMES}|authorization|cookie)$", re.IGNORECASE)
_PASSWORD_NAME = re.compile(_PASSWORD_NAMES.replace("(?<=_)", ""), re.IGNORECASE)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----.*?(?:-----END [A-Z0-9 ]{0,50}-----|\Z)",
    re.DOTALL,
)
_KNOWN_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9_-])(?:
        sk-(?:ant|proj)-[\w-]{8,}+ | sk-(?=[\w-]{0,40}[0-9A-Z])[\w-]{16,}+ | sk-[a-z]{20,}+
      | (?:[sr]k_(?:live|test)|whsec|gh[pousr]|github_pat|gsk|dop_v1|shpat)_\w{16,}+
      | (?:hf|npm)_[A-Za-z0-9]{30,}+
      | (?:glpat|xox[abeprs]|xapp)-[\w-]{10,}+ | (?:pypi-Ag|xai-|AIza|ya29\.)[\w-]{30,}+
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b
      | SG\.[\w-]{16,}+\.[\w-]{16,}+
      | eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*+
      | hooks\.slack\.com/services/[\w/]{20,}+
    )""",
    re.VERBOSE | re.ASCII,
)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,256}+:)([^\s/]{1,512})(?=@)")
_HEADER = re.compile(
    r"""(authorization["']?[ \t]{0,4}[:=][ \t]{0,4}["']?(?:bearer|basic|token)[ \t]{1,4}
        | \bbearer[ \t]{1,4}(?=[\w.~+/-]{16})(?=[\w.~+/-]{0,40}\d)
        | \b(?:set-)?cookie:[ \t]{0,4}[\w.-]{1,64}+=
    )([\w.~+/=%-]{8,}+)""",
    re.VERBOSE | re.IGNORECASE,
)
_ASSIGNMENT = re.compile(
    rf"""(?P<lead>(?P<name>{_SECRET_NAMES})
          (?P<sign>\\?["']?[ \t]{{0,8}}+(?::=|=>|[:=](?![:=]|//))[ \t]{{0,8}}+ | [ ]is[ ] | [ ]))
        (?: (?P<quote>\\?["'])(?P<quoted>[^\n]{{1,512}}?)(?P=quote)
          | (?P<bare>\[secret\] | [^\s,;&"'`)}}\]]{{1,4096}}+) )""",
    re.VERBOSE | re.IGNORECASE,
)
# Code and templates name a secret without holding it.
_REFERENCE = re.compile(
    r"[$%][{(A-Z_].*|[<{\[(].*|\*+|\.{3}|[A-Za-z_][\w.]*+[(\[].*|[A-Za-z_]++(?:\.[A-Za-z_]++)++"
    r"|(?i:none|null|nil|true|false|str|string|bytes|required|optional)"
)
_VERSION_OR_TIME = re.compile(r"[v^~]?\d++(?:[.:/T-]\d++)++Z?\.?|\d{1,5}[a-z]{0,3}\.?")
_JARGON = re.compile(
    r"(?i:\d++-[a-z]++|(?:base|sha|aes|utf|[hr]s|oauth|argon|pbkdf)-?\d++[a-z]{0,2})\.?"
)

_EMAIL = re.compile(
    r"(?<![\w.+%-])(?!git@)[\w.+%-]{1,64}+@(?!\dx\.)(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}\b"
)
_PHONE = re.compile(
    r"""(?<![\w.+/:-])(?:
        \+[1-9](?:[ ()-]{0,2}\d){9,14}
      | (?:1[ -])?(?:\(\d{3}\)[ ]?|\d{3}-)\d{3}[ -]\d{4}
    )(?![\w-]|[.:]\d)""",
    re.VERBOSE,
)
_CARD = re.compile(
    r"(?<![\w.-])(?:(?:4\d{3}|5[1-5]\d\d|2[2-7]\d\d|6[05]\d\d|35\d\d)(?:[ -]?\d{4}){3}"
    r"|3[47]\d\d[ -]?\d{6}[ -]?\d{5})(?![\w-])"
)
_SOCIAL_SECURITY = re.compile(r"(?<![\w.-])\d{3}-\d\d-\d{4}(?![\w-])")
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?\d{1,3})?\b")
_IP_ADDRESS = re.compile(
    r"(?<![\w.-])(?<!==)(?<![Vv]ersion )(?:\d{1,3}\.){3}\d{1,3}(?![\w-]|\.\d)", re.ASCII
)
_HOME = re.compile(
    r"((?<![\w.])/(?:home|Users)/|\b[A-Za-z]:\\{1,2}Users\\{1,2})[\w.-]{1,64}+(?=[/\\])"
)
_DIGIT = re.compile(r"\d")
_SECRET_HINT = re.compile(r"pass|pwd|secret|token|credential|key|authorization|bearer|cookie")


def mask_secrets(text: str) -> str:
    """`text` with keys, tokens and passwords replaced by `[secret]`."""
    text = _PRIVATE_KEY.sub(SECRET, text)
    text = _KNOWN_TOKEN.sub(SECRET, text)
    text = _URL_PASSWORD.sub(_mask_unless_reference, text)
    if _SECRET_HINT.search(text.lower()):
        text = _HEADER.sub(_mask_unless_reference, text)
        text = _mask_assignments(text)
    return text


def scrub(text: str) -> str:
    """`text` without secrets or personal details. Versions, times and hashes stay as they are."""
    text = mask_secrets(text)
    if "@" in text:
        text = _EMAIL.sub("[email]", text)
    if "/" in text or "\\" in text:
        text = _HOME.sub(r"\1[user]", text)
    if _DIGIT.search(text):
        text = _IBAN.sub(_if(_is_iban, "[iban]"), text)
        text = _CARD.sub(_if(_is_card, "[card]"), text)
        text = _SOCIAL_SECURITY.sub("[ssn]", text)
        text = _PHONE.sub("[phone]", text)
        text = _IP_ADDRESS.sub(_if(_is_public_address, "[ip]"), text)
    return text


def scrub_json(value: Any, clean: Callable[[str], str] = scrub) -> Any:
    """A JSON value with `clean` applied to its texts, and values under secret names masked."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, list):
        return [scrub_json(item, clean) for item in value]
    if not isinstance(value, dict):
        return value
    cleaned: dict[str, Any] = {}
    for position, (key, item) in enumerate(value.items()):
        name = clean(key)
        if name in cleaned:  # Two addresses as keys must not collapse into one entry.
            name = f"{name} {position}"
        is_secret = type(item) in (str, int) and item != "" and _SECRET_KEY.search(key)
        cleaned[name] = SECRET if is_secret else scrub_json(item, clean)
    return cleaned


def _mask_unless_reference(found: re.Match[str]) -> str:
    return found[0] if _REFERENCE.fullmatch(found[2]) else found[1] + SECRET


def _mask_assignments(text: str) -> str:
    pieces, copied, position = [], 0, 0
    while found := _ASSIGNMENT.search(text, position):
        # What follows a harmless name may itself be one, as in "secret token=...".
        position = found.end("lead")
        if _holds_secret(found):
            start, position = found.span("quoted" if found["quote"] else "bare")
            pieces += [text[copied:start], SECRET]
            copied = position
    return "".join([*pieces, text[copied:]])


def _holds_secret(found: re.Match[str]) -> bool:
    value, sign, text = found["quoted"] or found["bare"], found["sign"], found.string
    if _REFERENCE.fullmatch(value):
        return False
    is_password = bool(_PASSWORD_NAME.fullmatch(found["name"]))
    if is_password and found["name"].lower() == "pwd" and value.startswith("/"):
        return False
    is_option = text[max(0, found.start() - 2) : found.start()] == "--" and value[0] != "-"
    if is_option or sign == "=":
        return is_password or not _VERSION_OR_TIME.fullmatch(value)
    if sign == " ":
        return is_password and bool(found["quote"] or _looks_random(value))
    if found["quote"] or _looks_random(value):
        return True
    ends_line = text[found.end() : found.end() + 1] in ("", "\n", "\r")
    return is_password and ends_line and (sign != " is " or value.isdigit())


def _looks_random(value: str) -> bool:
    if len(value) < 6 or _VERSION_OR_TIME.fullmatch(value) or _JARGON.fullmatch(value):
        return False
    return bool(_DIGIT.search(value)) or (len(value) >= 20 and not value.islower())


def _if(is_real: Callable[[str], bool], label: str) -> Callable[[re.Match[str]], str]:
    return lambda found: label if is_real(found[0]) else found[0]


def _is_card(number: str) -> bool:
    digits = [int(digit) for digit in reversed(_DIGIT.findall(number))]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _is_iban(code: str) -> bool:
    code = code.replace(" ", "")
    return int("".join(str(int(symbol, 36)) for symbol in code[4:] + code[:4])) % 97 == 1


def _is_public_address(dotted: str) -> bool:
    # Four-part versions have small numbers.
    if sum(int(part) >= 32 for part in dotted.split(".")) < 2:
        return False
    try:
        return ipaddress.ip_address(dotted).is_global
    except ValueError:
        return False
