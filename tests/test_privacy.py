import pytest
from hypothesis import given
from hypothesis import strategies as st

from hardwon.privacy import mask_secrets, scrub, scrub_json

# Assembled here, so that secret scanners do not take this file for a leak.
BODY = "a1B2c3D4" * 5
TOKENS = [
    *(prefix + BODY for prefix in ("sk-ant-api03-", "sk-proj-", "sk-", "ghp_", "github_pat_")),
    *(prefix + BODY for prefix in ("glpat-", "xoxb-", "AIza", "hf_", "npm_", "sk_live_")),
    "AKIA" + "ABCDEFGH12345678",
    f"eyJ{BODY}.{BODY}.{BODY}",
    f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("token", TOKENS)
def test_known_tokens_are_masked_wherever_they_stand(token):
    assert mask_secrets(f"try ({token}), then stop") == "try ([secret]), then stop"


@pytest.mark.parametrize(
    "template",
    [
        "password={}",
        "DB_PASSWORD = '{}'",
        "export AWS_SECRET_ACCESS_KEY={} && run",
        '{{"apiKey": "{}", "n": 1}}',
        "the password is {} for now",
        "mysql --password {} -h db",
        "postgres://app:{}@db:5432/main",
        "Authorization: Bearer {}",
        "https://example.com/?token={}&page=2",
        "secret token: {}",
        "Cookie: session={}; theme",
    ],
)
def test_secrets_are_found_by_what_names_them(template):
    assert scrub(template.format("hunter2hunter2")) == template.format("[secret]")


@pytest.mark.parametrize(
    ("detail", "label"),
    [
        ("ada.l+x@mail.example.org", "[email]"),
        ("+44 20 7946 0958", "[phone]"),
        ("(415) 555-0132", "[phone]"),
        ("415-555-0132", "[phone]"),
        ("4111 1111 1111 1111", "[card]"),
        ("078-05-1120", "[ssn]"),
        ("GB82 WEST 1234 5698 7654 32", "[iban]"),
        ("93.184.216.34", "[ip]"),
        ("/home/ada/app.py", "/home/[user]/app.py"),
    ],
)
def test_personal_details_are_scrubbed_but_are_not_secrets(detail, label):
    assert scrub(f"see {detail}.") == f"see {label}."
    assert mask_secrets(f"see {detail}.") == f"see {detail}."


@pytest.mark.parametrize(
    "text",
    [
        "upgrade to 1.2.3.4, 10.0.19041.1, 120.0.6099.109 and v2.10.0-rc.1+20240115",
        "at 2024-01-15T10:30:45.123+05:30, 2024-01-15 10:30:45 +0100 2024, 20240115103045",
        "epoch 1705314645, 1705314645123 and 1705314645123456",
        "npm i react@18.2.0 @types/node@latest; git@github.com:a/b.git; logo@2x.png",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, id 123e4567-e89b-12d3-a456-426614174000",
        "max_tokens=4096, token = get_token(), password: str, api_key=os.environ['KEY']",
        "the password is incorrect; reset the password 3 times; the token: refresh it early",
        "PASSWORD=${DB_PASSWORD}; use sk-learn-compatible-estimators; a Bearer token",
        "connect to 127.0.0.1:8080 and 192.168.100.200; jsonwebtoken: 9.0.2",
        "the token is 256-bit; secret is base64 encoded; rotate the password 2FA codes",
    ],
)
def test_versions_times_and_code_are_left_alone(text):
    assert scrub(text) == text


def test_json_is_scrubbed_by_key_and_by_content():
    value = {"db": {"password": "open sesame", "tokens": 5}, "a@b.org": ["c@d.org"], "e@f.org": 1}
    assert scrub_json(value) == {
        "db": {"password": "[secret]", "tokens": 5},
        "[email]": ["[email]"],
        "[email] 2": 1,
    }


PIECES = ["password", "token", "=", ": ", " ", '"', "abc123xyz", "a@b.org", "://u:", "@", "\n"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_scrubbing_again_changes_nothing(text):
    assert scrub(scrub(text)) == scrub(text)


@pytest.mark.parametrize(
    "unit", ["a", "1", "1.", "a@", "sk-", "eyJ-", 'token="', "token=(", "://a:", "+1 ", "pwd "]
)
def test_repetitive_text_does_not_stall(unit):
    # Quadratic work on this much text would run into the suite's time-out.
    assert scrub(unit * (200_000 // len(unit)) + " a@b.org").endswith("[email]")
