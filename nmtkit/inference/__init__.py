"""Running a trained model on text: the steps behind `Translator`."""
