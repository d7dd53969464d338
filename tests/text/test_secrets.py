from dsh_acp.text.secrets import masked


def test_a_long_secret_is_masked_anywhere_and_a_short_one_as_a_word():
    assert masked("exit: key x, Xsk-12345678Y", ["x", "sk-12345678", "", None]) == "exit: key ***, X***Y"


def test_a_secret_that_starts_with_another_is_masked_whole():
    assert masked("abcdefgh-tail", ["abcdefgh", "abcdefgh-tail"]) == "***"
