"""How a model is answered: engines that know nothing of where the factors came from."""
