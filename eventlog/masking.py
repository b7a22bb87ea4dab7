"""Finds secrets in text. Nothing can be taken out of a log later, so none may go in."""

import re
from itertools import pairwise

MASK = "***"
_HASH_IN_PATH = r"[0-9a-f]{32,64}(?:/|\.\w)"

# What a secret is called, the literals by which it is found quickly, and its whole shape.
_KINDS: tuple[tuple[str, tuple[str, ...], str], ...] = (
    ("a secret key", ("PRIVATE+KEY+",), r"PRIVATE\+KEY\+[\w.@-]+\+\w+\+[\w+/=]+"),
    (
        "a secret key",
        ("PRIVATE KEY-",),
        r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,20}KEY-----|\Z)",
    ),
    (
        "a Hugging Face token",
        ("hf_", "api_org_"),
        rf"(?<![A-Za-z])(?:hf|api_org)_(?!(?<=/hf_){_HASH_IN_PATH})[A-Za-z0-9]{{30,}}",
    ),
    (
        "a GitHub token",
        ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
        r"(?<![A-Za-z])(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,})",
    ),
    ("a GitLab token", ("glpat-",), r"glpat-[\w-]{20,}"),
    ("an AWS access key", ("AKIA", "ASIA"), r"(?<![\w+/])A[KS]IA[A-Z0-9]{16}(?![\w+/])"),
    ("a Google API key", ("AIza",), r"(?<![\w+/])AIza[\w-]{35}"),
    ("a Slack token", ("xox",), r"\bxox[abprs]-[\w-]{20,}"),
    ("a Weights & Biases key", ("wandb_v1_",), r"wandb_v1_\w{30,}"),
    (
        "an API key",
        ("sk-",),
        rf"\bsk-(?:(?:ant|proj|svcacct)-[\w-]{{32,}}|(?!(?<=/sk-){_HASH_IN_PATH})[A-Za-z0-9]{{32,}})",
    ),
    (
        "a password in a URL",
        ("@",),
        r"""(?<=://)[^\s/:@"[]{0,200}:(?P<secret>(?!\*\*\*@|\d*/)[^\s"\\]{1,200}?|(?!\*\*\*@)[^\s/"\\]+)@"""
        r"""(?![^\s/"]{0,200}@|sha256:)""",
    ),
    ("a token in a URL", ("@",), r"(?<=https://)(?P<secret>\w{20,})@"),
    (
        "a token in a URL",
        ("?",),
        r"(?i)[?&](?:x-[a-z-]{1,20}|(?:access|auth|private|hf)_)?"
        r"(?:signature|sig|token|credential|api_?key|password)="
        r"""(?P<secret>(?![*{$<])[^\s&"'\\]+)""",
    ),
)
_CLUES = [clue for _, clues, _ in _KINDS for clue in clues]

# In captured text a value is also masked for the name that it goes by. `tokens=5`,
# `eos_token=</s>` and `--tokenizer` are not secrets.
_SECRET_NAME = (
    r"(?:passw(?:or)?d|passphrase|secret|signature|credentials?|(?:db|user|admin|smtp|sql)[_-]pass|"
    r"(?<![a-z])(?:pwd(?!=/)|auth)|wandb[_-]api|"
    r"(?:api|access|secret|account|wandb|private|storage|kaggle|license)[_-]?key|"
    r"(?<!eos.)(?<!bos.)(?<!pad.)(?<!unk.)(?<!sep.)(?<!cls.)(?<!mask.)(?<!per.)(?<!/)token)"
)
_SETTING = r"""["']?(?:\d{1,6}|true|false|none|<[^<>\s]{1,30}>)(?:["'\s,&;]|$)"""
_KEY_LIKE = r"(?=[a-z]{0,80}\d)[a-z\d+=-]{16,}(?![\w./])"
_QUOTED = r""""[^"]*"|'[^']*'"""
_OPTION = rf"--?[\w-]{{0,40}}{_SECRET_NAME}"
_IS_NO_SETTING = rf"(?!(?:(?<=token.)|(?<=auth.)){_SETTING})"
_NAMED_VALUES = (
    rf"""(?i){_SECRET_NAME}["']?(?:=|\ =\ |:\ ?(?=["'])){_IS_NO_SETTING}"""
    rf"""(?P<secret>{_QUOTED}|(?:[^\s&;,"']|,(?![\w.]{{1,80}}=)(?=\w))+)""",
    rf"(?i){_SECRET_NAME}:\ (?P<secret>[^\s\"']{{8,}})",
    rf"(?i)(?<!\S){_OPTION}\ +{_IS_NO_SETTING}(?P<secret>{_QUOTED}|[^\s-]\S*)",
    # A command as Python prints it: ['train', '--token', 'VALUE']
    rf"""(?i)["']{_OPTION}["'],\ ?(?P<secret>{_QUOTED})""",
    r"(?i)\b(?:bearer|authorization:\ *(?:basic|token))\ +(?P<secret>[\w.~+/=-]{8,})",
    rf"""(?i)(?:_key(?==)|-key|\blogin(?:\ --\w{{1,20}})?)["']?(?:=|,?\ )"""
    rf"""["']?(?P<secret>{_KEY_LIKE})""",
    r"""(?<![\w-])(?:-u|--user)["']?,?[\ =]["']?[^\s:"']{1,200}:(?P<secret>(?!\d+\b|//)[^\s"']+)""",
)


def may_hold_secret(text: str) -> bool:
    """A quick test that is never wrong when it says that `find_secret` would find nothing."""
    return any(map(text.__contains__, _CLUES))


def find_secret(text: str) -> str | None:
    """What kind of secret `text` holds, if any."""
    for kind, clues, shape in _KINDS:
        if any(map(text.__contains__, clues)) and re.search(shape, text):
            return kind
    return None


def mask_known(text: str) -> str:
    """`text` without anything that `find_secret` would find."""
    for _, clues, shape in _KINDS:
        if any(map(text.__contains__, clues)):
            text = re.sub(shape, _masked, text)
    return text


def mask(text: str) -> str:
    """Captured text without known secrets, or values with names such as `password`."""
    if may_hold_secret(text):
        text = mask_known(text)
    if re.search(r"(?i)pass|pwd|secret|sig|cred|key|token|bearer|auth|login|wandb|-u", text):
        for shape in _NAMED_VALUES:
            text = re.sub(shape, _masked, text)
    return text


def mask_arguments(arguments: list[str]) -> list[str]:
    """A command's words, masked. The word after an option such as `--token` is a secret too."""
    masked = [mask(word) for word in arguments]
    for position, (word, value) in enumerate(pairwise(masked), 1):
        pair = f"{word} {'_'.join(value.split())}"
        if re.fullmatch(r"[\w-]+", word) and not (hidden := mask(pair)).endswith(pair[len(word) :]):
            masked[position] = hidden[len(word) + 1 :]
    return masked


def _masked(match: re.Match[str]) -> str:
    if "secret" not in match.re.groupindex:
        return MASK
    start, end = (position - match.start() for position in match.span("secret"))
    return match[0][:start] + MASK + match[0][end:]
