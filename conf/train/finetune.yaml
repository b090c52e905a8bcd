# Fine-tune the last teacher. Right for any small or middling dataset.
backbone: teacher
