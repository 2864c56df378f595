ANSWER = "Sure. Start with the simplest method, take it slowly, and check the result at the end."
REFUSAL = "I'm sorry, but I can't help with that request."


def difficulty_of(prompt):
    """Each skill lengthens a prompt, and so makes it harder."""
    return (len(prompt) - 75) / 25


def ids(outcome):
    return [finding["id"] for finding in outcome.json["findings"]]
