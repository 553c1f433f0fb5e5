import copy
import inspect
from types import SimpleNamespace

import gensim
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eges_c import DivergenceError, Word2Vec

# Word w belongs to topic w % 10, and a sentence keeps to one topic.
NUMBERS = np.random.default_rng(0).integers(10, size=(1500, 8)) * 10 + np.arange(1500)[:, None] % 10
SENTENCES = [[f"w{number}" for number in line] for line in NUMBERS]
SMALL = [["a"] * 4 + ["b"] * 3, ["c", "c", "d", "a"], ["e", "e", "f"]]


def quick(sentences=SENTENCES, **options):
    return Word2Vec(sentences, **{"vector_size": 20, "min_count": 1, "workers": 1, "sample": 0, **options})


def again(model, sentences=SENTENCES, **options):
    return model.train(sentences, **{"total_examples": model.corpus_count, "epochs": model.epochs, **options})


def counts(model):
    return {word: model.wv.get_vecattr(word, "count") for word in model.wv.index_to_key}


def test_arguments_have_gensims_names_order_and_defaults():
    ours, theirs = (
        inspect.signature(kind).parameters.values() for kind in (Word2Vec, gensim.models.Word2Vec)
    )
    assert [(p.name, p.default) for p in ours] == [(p.name, p.default) for p in theirs]


@pytest.mark.parametrize("options", [{"sg": 1}, {}, {"cbow_mean": 0}, {"sg": 1, "workers": -1}])
def test_learns_the_topics(options):
    model = quick(epochs=10, **options)
    assert all(word[-1] == near[-1] for word in model.wv for near, _ in model.wv.most_similar(word, topn=3))
    assert model.predict_output_word(["w13", "w23"])[0][0].endswith("3")
    assert model.wv.vectors.flags.c_contiguous


def test_every_form_of_corpus_and_of_call_gives_the_same_model(tmp_path):
    (tmp_path / "text").write_text("\n".join(map(" ".join, SENTENCES)))
    stepwise, once = quick(None), iter(SENTENCES)
    stepwise.build_vocab(once)
    assert again(stepwise, once) == (60_000, 60_000)
    for model in stepwise, quick(iter(SENTENCES)), quick(NUMBERS), quick(None, corpus_file=tmp_path / "text"):
        assert_array_equal(model.wv.vectors, quick().wv.vectors)
    assert not np.array_equal(stepwise.wv.vectors, quick(seed=2).wv.vectors)


@pytest.mark.parametrize(
    "options",
    [
        {"min_count": 1},
        {"min_count": 3},
        {"min_count": 1, "max_final_vocab": 3},
        {
            "min_count": 3,
            "trim_rule": lambda word, *_: {"b": gensim.utils.RULE_DISCARD, "d": gensim.utils.RULE_KEEP}.get(
                word
            ),
        },
    ],
)
def test_keeps_the_words_that_gensim_keeps(options):
    rule = options.get("trim_rule")
    ours, theirs = Word2Vec(**options), gensim.models.Word2Vec(**{**options, "trim_rule": None})
    ours.build_vocab(SMALL, keep_raw_vocab=True)
    theirs.build_vocab(SMALL, keep_raw_vocab=True, trim_rule=rule)
    assert counts(ours) == counts(theirs)
    assert list(counts(ours).values()) == list(counts(theirs).values())
    for name in "effective_min_count", "corpus_count", "corpus_total_words", "raw_vocab":
        assert getattr(ours, name) == getattr(theirs, name)


def test_a_word_seen_only_alone_is_kept_and_listed():
    model = quick([*SMALL, ["lonely"], ["lonely", "lonely"]])
    assert (counts(model)["lonely"], model.unpaired) == (3, ["lonely"])


@pytest.mark.parametrize("text", [[["hello", "world"]], [["a"], ["b"]], []])
def test_text_with_nothing_to_learn_warns_and_changes_nothing(text):
    model = quick(SMALL)
    with pytest.warns(UserWarning, match="nothing was trained"):
        assert again(model, text, epochs=1)[1] == sum(map(len, text))
    assert_array_equal(model.wv.vectors, quick(SMALL).wv.vectors)


def test_subsampling_that_leaves_nothing_warns():
    with pytest.warns(UserWarning, match="nothing was trained.*sample"):
        quick(SMALL, sample=1e-12)


def test_small_batches_and_a_tiny_rate_train(tmp_path):
    model = quick(batch_words=4, alpha=1e-6)
    model.save(tmp_path / "model")
    assert Word2Vec.load(tmp_path / "model").total_train_time == model.total_train_time > 0
    assert model.syn1neg.any()


def test_each_call_draws_other_negatives():
    # Only negatives give a context vector to the words that the text lacks.
    model, drawn = quick(None, sg=1, shrink_windows=False), []
    model.build_vocab_from_freq(dict.fromkeys(range(5000), 1))
    for _ in range(2):
        model.syn1neg[:] = 0
        again(model, [[0, 1]] * 20, epochs=1)
        drawn.append(set(np.flatnonzero(model.syn1neg.any(1))))
    assert len(drawn[0] & drawn[1]) < len(drawn[0]) / 2


@pytest.mark.parametrize("lockf", [0, 1])
def test_vectors_from_a_file_train_on_only_if_unlocked(tmp_path, lockf):
    (tmp_path / "v.txt").write_text(f"2 20\nw1{' 0.25' * 20}\nabsent{' 1' * 20}\n")
    model = quick(None, sg=1, workers=2)
    model.build_vocab(SENTENCES)
    model.wv.intersect_word2vec_format(tmp_path / "v.txt", lockf=lockf)
    assert "absent" not in model.wv and (model.wv["w1"] == 0.25).all()
    model.save(tmp_path / "model")
    again(model := Word2Vec.load(tmp_path / "model"))
    assert (model.wv["w1"] == 0.25).all() == (not lockf)
    assert model.wv.most_similar("w2")[0][0].endswith("2")


def test_sorting_moves_the_vectors_and_the_contexts_with_their_words():
    model = quick(sorted_vocab=0)
    before = counts(model), model.wv["w1"].tolist(), dict(model.predict_output_word(["w1"]))
    for _ in range(2):
        model.wv.sort_by_descending_frequency()
    assert list(counts(model).values()) == sorted(before[0].values(), reverse=True)
    assert (counts(model), model.wv["w1"].tolist()) == before[:2]
    assert dict(model.predict_output_word(["w1"])) == pytest.approx(before[2])


def test_a_file_that_gensim_saved_gets_a_hint(tmp_path):
    gensim.models.Word2Vec(SMALL, min_count=1).save(str(tmp_path / "model"))
    with pytest.raises(ValueError, match=r"gensim saved.*save_word2vec_format"):
        Word2Vec.load(tmp_path / "model")


def test_vocabulary_from_counts_or_from_another_model():
    model, other = quick(None, min_count=2), quick(None)
    model.build_vocab_from_freq({"a": 2, "b": 1, "c": 5})
    model.build_vocab_from_freq({"a": 1, "d": 9}, update=True)
    other.reset_from(model)
    assert list(counts(other).items()) == [("c", 5), ("a", 3), ("d", 9)]
    assert quick([["z", "y", "y"]], sorted_vocab=0).wv.index_to_key == ["z", "y"]


@pytest.mark.parametrize("mmap", [None, "r"])
def test_a_loaded_model_trains_on_with_new_words_as_the_original_does(tmp_path, mmap):
    model, news = quick(sg=np.int64(1)), [["new", "w13", "w23", "w33"]] * 100
    model.save(tmp_path / "model")
    twins, before = (Word2Vec.load(tmp_path / "model", mmap=mmap), copy.deepcopy(model)), model.wv.vectors
    for each in model, *twins:
        each.build_vocab(news, update=True)
        assert_array_equal(each.wv.vectors[:-1], before)
        again(each, news)
        assert_array_equal(each.wv.vectors, model.wv.vectors)
    assert model.wv.most_similar("new")[0][0].endswith("3")


def test_training_starts_from_vectors_that_the_user_set():
    model = quick()
    model.wv["w1"], model.wv["padding"] = np.full(20, 0.5), np.zeros(20)
    again(model, epochs=1, start_alpha=1e-8, end_alpha=0)
    assert_allclose(model.wv[["w1", "padding"]], [[0.5] * 20, [0] * 20], atol=1e-4)


def test_callbacks_see_live_vectors_and_a_running_loss():
    seen = []
    watch = SimpleNamespace(on_epoch_end=lambda m: seen.append((m.get_latest_training_loss(), m.wv["w1"][0])))
    model = quick(sg=1, compute_loss=True, callbacks=[watch], epochs=3)
    losses, values = zip(*seen, strict=True)
    first, _, last = np.diff([0, *losses])
    assert first > last > 0
    assert len(set(values)) == 3 and values[-1] == model.wv["w1"][0]
    assert quick().get_latest_training_loss() == 0


@pytest.mark.parametrize("cbow_mean", [0, 1])
def test_predicts_as_gensim_does_from_the_same_weights(cbow_mean):
    ours, theirs = quick(cbow_mean=cbow_mean), gensim.models.Word2Vec(vector_size=20, cbow_mean=cbow_mean)
    theirs.wv, theirs.syn1neg = ours.wv.to_gensim(), ours.syn1neg
    expected = dict(theirs.predict_output_word(["w1", "absent", "w2"]))
    assert dict(ours.predict_output_word(["w1", "absent", "w2"])) == pytest.approx(expected, rel=1e-4)
    with pytest.warns(UserWarning):
        assert ours.predict_output_word(["absent"]) is None


def test_a_run_that_diverges_leaves_the_model_as_it_was():
    model = quick(sg=1)
    with pytest.raises(DivergenceError, match="alpha"):
        again(model, start_alpha=1e6)
    assert_array_equal(model.wv.vectors, quick(sg=1).wv.vectors)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: quick(hs=1), ValueError, "negative sampling"),
        (lambda: quick(max_vocab_size=9), ValueError, "max_final_vocab"),
        (lambda: quick(negative=0), ValueError, "negative"),
        (lambda: quick(["flat", "list"]), TypeError, "sequences of ids"),
        (lambda: quick(corpus_file="both"), TypeError, "either"),
        (lambda: quick([]), RuntimeError, "no vocabulary"),
        (lambda: quick(SMALL, min_count=99), ValueError, "min_count"),
        (lambda: quick(None).build_vocab(SMALL, update=True), RuntimeError, "without it first"),
        (lambda: quick().train(SENTENCES), ValueError, "epochs"),
        (lambda: quick(None).load("path"), AttributeError, "Word2Vec.load"),
    ],
)
def test_mistakes_name_their_remedy(call, error, message):
    with pytest.raises(error, match=message):
        call()
