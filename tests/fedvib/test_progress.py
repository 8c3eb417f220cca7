from fedvib.progress import stages


def test_a_log_gets_each_stage_once_and_results_stay_apart(capsys):
    with stages() as show:
        for number in show.track("Reading [a]", range(3)):
            print(number)
        assert list(show.track("Nothing", [])) == []
        show("Runs", 0.5, 2, "seed 0")
    assert capsys.readouterr() == ("0\n1\n2\n", "Reading [a]: 0/3\nRuns: 0/2 seed 0\n")


def test_a_terminals_bars_do_not_take_results_from_a_pipe(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    with stages() as show:
        show("Reading", 1, 2)
        print("result")
    out, err = capsys.readouterr()
    assert out == "result\n" and "Reading" in err and "\x1b[" in err
