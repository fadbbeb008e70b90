"""A data map (Swayamdipta et al. 2020): each example's loss after each epoch.

The run writes them to epochs/data_map.jsonl. An example whose loss stays high is often labelled
wrongly, and one whose loss varies is ambiguous.
"""


def prepare(start, config):
    return start._replace(prepared=start.data.train)


def after_epoch(model, epoch, config, prepared):
    records = [
        {"epoch": epoch, "example": number, "text": each.text, "intent": each.intent, "loss": loss}
        for number, (each, loss) in enumerate(zip(prepared, model.losses(prepared), strict=True))
    ]
    return {"data_map": records}
