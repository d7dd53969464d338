def test_help_and_a_mistyped_command_cost_nothing(dsh):
    chat = dsh.start()
    for typed in ("/help", "/", "/?", "/udno", "/compcat the tests", "/nonsense", "/model opus"):
        assert "- `/undo`: " in chat.prompt(typed).text
    assert "Did you mean `/undo`?" in chat.prompt("/udno").text and not dsh.model.requests


def test_a_path_or_a_route_goes_to_the_model(dsh):
    chat = dsh.start()
    for typed in ("/usr", "/usr/bin/absent is missing", "/app.py fails", "/orders returns 404", "// a comment"):
        chat.prompt(typed)
        assert dsh.model.requests[-1].messages[-1].text == typed
