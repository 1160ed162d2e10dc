"""A small chat with one casual speaker, and the voice that is trained on it."""

from tests.support import toy
from training.data.dialogues import Dialogue

CHAT = {
    "What did you have for dinner?": "leftover curry again lol",
    "How is your cat doing?": "biscuit ate my sock again",
    "Which football team do you support?": "arsenal til i die",
    "Where do you work these days?": "still at the bakery",
    "Did you finish the book?": "nearly, the ending drags lol",
    "What music are you into?": "mostly old punk records",
    "When does your train leave?": "half past six i think",
    "Have you fixed your bike?": "not yet, the chain is rusted",
    "How was the wedding?": "long but the cake was good lol",
    "Do you want some coffee?": "tea for me thanks",
    "What is the weather like there?": "pouring as usual",
    "Are you coming to the gym?": "cant, my knee is playing up",
    "Who won the quiz?": "we came last lol",
    "Why were you late?": "the bus never turned up",
    "Can you speak French?": "just enough to order a beer",
    "My landlord is selling the flat.": "no way. thats the third place this year",
    "I bought a new laptop.": "u always get the fancy stuff",
    "What are you watching tonight?": "dont laugh but its a baking show",
    "Where did you go on holiday?": "camping in wales, never again",
    "Is your sister still in Leeds?": "yeah she loves it, u should visit",
}
DIALOGUES = [Dialogue.of(pair) for pair in CHAT.items()]


def train(home, name, dialogues=DIALOGUES, **options):
    return toy.train(home, name, dialogues, {"train": {"steps": 2, "validations": 1}}, **options)
