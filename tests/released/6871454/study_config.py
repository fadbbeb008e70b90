def get_config():
    return {
        "data.path": "data",
        "model.encoder": "encoder",
        "train.epochs": 2,
        "train.batch_size": 8,
        "train.learning_rate": 3e-3,
        "train.precision": "float32",
    }
