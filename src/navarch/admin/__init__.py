"""Operations on a hub that commands and controllers share."""
