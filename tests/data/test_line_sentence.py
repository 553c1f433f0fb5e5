import bz2
import io

import gensim
import pytest

from eges_c.data.line_sentence import LineSentence

TEXT = "a b\tc  d e\r\n\n 007\u3000鞋\nlast".encode()


@pytest.mark.parametrize("options", [{}, {"limit": 3}, {"max_sentence_length": 2}])
def test_reads_repeatably_what_gensim_reads(tmp_path, options):
    (tmp_path / "marked").write_bytes(b"\xef\xbb\xbf" + TEXT)
    (tmp_path / "text.bz2").write_bytes(bz2.compress(TEXT))
    expected = list(gensim.models.word2vec.LineSentence(io.BytesIO(TEXT), **options))
    for source in (
        tmp_path / "marked",
        str(tmp_path / "text.bz2"),
        io.BytesIO(TEXT),
        io.StringIO(TEXT.decode()),
    ):
        sentences = LineSentence(source, **options)
        assert list(sentences) == list(sentences) == expected
