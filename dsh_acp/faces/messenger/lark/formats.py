"""Reads Lark's messages, and writes its cards."""

from __future__ import annotations

import json
import re
from typing import Any

from ..service import Card, Incoming, Place, Upload

MAX_LABEL = 60  # characters
# In a card's Markdown these tags mention people, and an image that is not one of Lark's fails the whole card.
ACTIVE_MARKUP = re.compile(r"(?i)(<|&lt;?|&#0*60;?|&#x0*3c;?)(?=\s*/?\s*(?:at|person|person_list)\b)|(!)(?=\[)")
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]")


def card_json(card: Card) -> str:
    text = ACTIVE_MARKUP.sub("\\g<0>\u200b", CONTROLS.sub("", card.text))
    elements: list[object] = [{"tag": "markdown", "content": text or "…"}]
    if card.footer:
        elements.append({"tag": "div", "text": {**_plain(card.footer), "text_size": "notation", "text_color": "grey"}})
    for label, value in card.buttons:
        behaviors = [{"type": "callback", "value": {"button": value}}]
        elements.append({"tag": "button", "text": _plain(label[:MAX_LABEL]), "behaviors": behaviors})
    content = {"schema": "2.0", "config": {"update_multi": True}, "body": {"elements": elements}}
    return json.dumps(content, ensure_ascii=False)


def _plain(text: str) -> dict[str, str]:
    return {"tag": "plain_text", "content": CONTROLS.sub("", text)}


def read_message(event: dict[str, Any], bot: str) -> Incoming:
    message = event["message"]
    content = json.loads(message["content"])
    # A rich message is lines of parts. The other kinds have the fields of one part.
    lines = content["content"] if message["message_type"] == "post" else [[content]]
    text = "\n".join([content.get("title") or "", *("".join(map(_text_of, line)) for line in lines)])
    mentions = {mention["key"]: mention for mention in message.get("mentions") or ()}

    def spelled(found: re.Match[str]) -> str:
        mention = mentions.get(found[0])
        if mention is None:
            return found[0]
        return "" if mention["id"].get("open_id") == bot else f"@{mention.get('name', '')}"

    mentioned = any(mention["id"].get("open_id") == bot for mention in mentions.values())
    # A topic goes by its first message, to which a reply can be addressed.
    topic = (message.get("root_id") or message["message_id"]) if message.get("thread_id") else ""
    return Incoming(
        id=message["message_id"],
        sender=event["sender"]["sender_id"]["open_id"],
        place=Place(message["chat_id"], topic),
        text=re.sub(r"@_user_\d+", spelled, text).strip(),
        addressed=message["chat_type"] == "p2p" or mentioned,
        uploads=[upload for line in lines for part in line if (upload := _upload_of(part))],
    )


def _text_of(part: dict[str, str]) -> str:
    if part.get("tag") == "at":
        return part["user_id"]
    return f"{part.get('text', '')} ({part['href']})" if "href" in part else part.get("text", "")


def _upload_of(part: dict[str, str]) -> Upload | None:
    if "file_key" in part:
        return Upload(part["file_key"], part["file_name"]) if "file_name" in part else None
    return Upload(part["image_key"], "An image", is_image=True) if "image_key" in part else None
