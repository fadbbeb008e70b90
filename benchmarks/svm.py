"""The baseline for intents: a linear SVM on word and character TF-IDF, on icsl's own splits.

python -m benchmarks.svm DATA [--folds K]
"""

import argparse

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from icsl_jax import Utterance
from icsl_jax.config.keys import DataSettings
from icsl_jax.data.loading import read_splits
from icsl_jax.data.splits import fold


def right_answers(train: list[Utterance], test: list[Utterance]) -> list[bool]:
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    model = make_pipeline(features, LinearSVC(random_state=0))
    model.fit([u.text for u in train], [u.intent for u in train])
    guesses = model.predict([u.text for u in test])
    return [guess == u.intent for guess, u in zip(guesses, test, strict=True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--folds", type=int, default=0, help="by default, score the test split")
    options = parser.parse_args()
    splits = read_splits(DataSettings(path=options.data))
    parts = [fold(splits, number + 1, options.folds) for number in range(options.folds)] or [splits]
    answers = [answer for part in parts for answer in right_answers(part.train, part.test)]
    print(f"intent accuracy {100 * sum(answers) / len(answers):.2f} on {len(answers)} utterances")
