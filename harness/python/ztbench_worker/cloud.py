"""What the libraries' cloud clients may look for, and where the store is."""

import os

from .protocol import Job

# These keep the clients from looking for keys and hosts that ztensor would not use either.
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RUNAI_STREAMER_NO_BOTO3_SESSION": "1",
    "RUNAI_STREAMER_DIST": "0",
}
_USERS_OWN = {name: os.environ.get(name, "") for name in OFFLINE}


def go_offline() -> None:
    os.environ.update(OFFLINE)


def allow(job: Job) -> None:
    """Gives back the user's own settings where the job's URL needs them."""
    needed = []
    if any(url.lower().startswith("hf://") for url in job.urls.values()):
        needed += ["HF_HUB_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"]
    if job.urls and _asks_instance():
        needed += ["AWS_EC2_METADATA_DISABLED"]
    os.environ.update({name: _USERS_OWN[name] for name in needed})


def s3_endpoint() -> str:
    named = _get("AWS_ENDPOINT_URL_S3") or _get("AWS_ENDPOINT_URL") or _get("AWS_ENDPOINT")
    return named or f"https://s3.{s3_region()}.amazonaws.com"


def s3_region() -> str:
    return _get("AWS_REGION") or _get("AWS_DEFAULT_REGION") or "us-east-1"


def is_unsigned() -> bool:
    has_keys = _get("AWS_ACCESS_KEY_ID") or _get("AWS_WEB_IDENTITY_TOKEN_FILE")
    return not (has_keys or _asks_instance())


def _asks_instance() -> bool:
    return _get("ZTENSOR_INSTANCE_CREDENTIALS").lower() in ("1", "on", "true", "yes")


def _get(name: str) -> str:
    return os.environ.get(name, "").strip()
