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
        "hf_hub_download failed in task-queue",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_the_word_after_a_secret_option_is_masked():
    words = ["train", "--password", "two words", "--tokens", "5", "--api-key=abc"]
    assert mask_arguments(words) == ["train", "--password", "***", "--tokens", "5", "--api-key=***"]
