"""Trains scikit-learn's MLP on its digits data in fp32, and saves the predicted probabilities."""

import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

warnings.simplefilter("ignore", ConvergenceWarning)

images, labels = load_digits(return_X_y=True)
images = (images / 16).astype(np.float32)
model = MLPClassifier(
    (128,), activation="tanh", learning_rate_init=0.005, max_iter=15, random_state=0
)
model.fit(images[:1400], labels[:1400])
probabilities = model.predict_proba(images[1400:])

np.save("probabilities.npy", probabilities)
print(f"loss={model.loss_:.9g} accuracy={np.mean(probabilities.argmax(1) == labels[1400:]):.4f}")
