from recipes import summaries


def test_only_whole_articles_within_the_lines_are_taken(tmp_path):
    (tmp_path / "source").write_text("A.\r\nB.\r\nC.\r\nD.\r\nE.\r\n")
    (tmp_path / "documents").write_text("x\nx\ny\ny\nz\n")
    assert summaries.articles_of(tmp_path / "source", tmp_path / "documents", slice(1, None)) == ["C. D.", "E."]


def test_a_hit_has_the_length_and_ends_a_sentence():
    texts = ["a b c d .", "a b c d e f.", "a b c d e", "a b c.", "a b c d e f g."]
    assert summaries.hits(texts * 2, 5) == "4 (17% to 69%)"  # Wilson's interval for 4 of 10
