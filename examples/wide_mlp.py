"""Like digits.py, with layers and batches so large that rewriting their GEMMs pays on a GPU."""

import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

warnings.simplefilter("ignore", ConvergenceWarning)

images, labels = load_digits(return_X_y=True)
images = (images / 16).astype(np.float32)
model = MLPClassifier((1536, 1536), activation="tanh", batch_size=1536, max_iter=6, random_state=0)
model.fit(images[:1536], labels[:1536])
probabilities = model.predict_proba(images[1536:])

np.save("probabilities.npy", probabilities)
print(f"loss={model.loss_:.9g} accuracy={np.mean(probabilities.argmax(1) == labels[1536:]):.4f}")
