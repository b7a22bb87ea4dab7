import pytest

from eventlog.masking import find_secret, mask, mask_arguments


@pytest.mark.parametrize(
    "text",
    [
        "git clone https://me:SECRETSECRET@host/repo",
        "https://host/f?X-Amz-Signature=SECRETSECRET&x=1",
        "WANDB_API_KEY=SECRETSECRET python train.py",
        "train.py --hub-token SECRETSECRET --seed 1",
        "{'password': 'SECRETSECRET'}",
        "https://host/f?sv=1&sig=SECRETSECRET",
        "https://SECRETSECRETSECRETSECRET@host/repo",
        "postgresql://me:a/SECRETSECRET@host/db",
        "postgresql://me:a@SECRETSECRET@host/db",
        "Command '['train', '--password', 'SECRETSECRET']' returned 1",
        "bad config: api_key = SECRETSECRET",
        "password=ab,SECRETSECRET",
        "KAGGLE_KEY=SECRETSECRET",
        "SOME_KEY=SECRETSECRET0123",
        "Server=db;Pwd=SECRETSECRET;",
        "wandb login SECRETSECRET0123",
        "curl -u me:SECRETSECRET host",
        "Authorization: Bearer SECRETSECRET",
        "token hf_SECRETSECRET" + "x" * 22,
        "-----BEGIN OPENSSH PRIVATE KEY-----\nSECRETSECRET\n-----END OPENSSH PRIVATE KEY-----",
    ],
)
def test_secrets_are_masked(text):
    assert "SECRETSECRET" not in mask(text)
    assert find_secret(mask(text)) is None


@pytest.mark.parametrize(
    "text",
    [
        "--tokens 498073600 --tokenizer gpt2 eos_token=</s> max_new_tokens=5",
        "hf://datasets/lab/speech@main/0.tar and git@github.com:lab/data",
        "http://localhost:8080/metrics",
        "http://localhost:8080/data@v2",
        "--max_token 512 --num_token=77 --start_token '<s>' use_auth_token=True",
        "pass=2 --text-key caption_in_english_v2.txt --key text docker -u 1000:1000",
        "python -u train.py",
        "docker://pytorch:2.1@sha256:abcd and http://[::1]:8080/@ana",
        "https://my-organization-name-long@dev.azure.com/org/_git/r?page_token=2",
        f"cache/hf_{'2daaa370' * 4}/x.arrow and data/sk-{'2daaa370' * 4}.parquet",
        "forward_pass: RuntimeError, loss/token=11.345, Unexpected key model_layers_12_weight",
        "cache key 2daaa370002e43ea --text-key transcription_v2_clean image_token=151655 pwd=/a",
        "hf_hub_download failed in task-queue",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_the_word_after_a_secret_option_is_masked():
    words = ["train", "--password", "two words", "--tokens", "5", "--api-key=abc"]
    assert mask_arguments(words) == ["train", "--password", "***", "--tokens", "5", "--api-key=***"]
    words = ["wandb", "login", "0a" * 20, "-u", "me:pw", "--db-pass", "pw", "--max_token", "512"]
    assert mask_arguments(words)[2::2] == ["***", "me:***", "***", "512"]


def test_a_signed_address_is_masked(log, evlog, workspace):
    (workspace / "a.tar").write_text("a")
    evlog("add d a.tar --uri", "https://host/a?X-Amz-Signature=SECRET&x=1")
    assert (
        evlog("add d a.tar --json --uri", "https://host/a?X-Amz-Signature=SECRET&x=1").json[
            "files"
        ][0]["change"]
        == "unchanged"
    )
    evlog("fail", log.claim("r", "d").claim, "--reason", "login failed with password=SECRET")
    assert "SECRET" not in evlog("export").out


def test_a_known_token_in_a_typed_reason_is_refused(log, evlog):
    evlog("append dataset.declared dataset=d shards=3")
    claim, size = log.claim("r", "d").claim, log.state().size
    for command in (f"fail {claim}", "reset d --to 0"):
        assert "Hugging Face token" in evlog(f"{command} --reason hf_{'Z' * 34}", status=2).err
    assert log.state().size == size
