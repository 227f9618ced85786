---
{filesystem: {read: ['~', "a\tb"]}, environment: {set: {A: NO}}} # flow
