using Main.Suite

test_accuracy(HOST_BACKEND)
