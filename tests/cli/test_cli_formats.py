from pathlib import Path


def test_pairs_are_sequences_only_if_the_user_says_so(eges, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pairs.txt").write_text("".join(f"{n % 7} {n % 11}\n" for n in range(50)))
    assert "--format log, edges or sequences" in eges("train pairs.txt -o m", 1).stderr
    assert "50 sequences" in eges("train pairs.txt --format sequences --epochs 1 -o m").stderr
